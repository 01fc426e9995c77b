"""Every RPC that reflection lists, called with each kind of key."""

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from memoryd_conformance.api import memory, refused
from memoryd_server.interceptors import rules
from support.operating import serving

CALLERS = ("none", "wrong", "stranger", "read", "write", "scoped", "admin", "root")
OPEN = set(CALLERS)
ADMIN = {"admin", "root"}
WRITE = ADMIN | {"write", "scoped"}
READ = WRITE | {"read"}

# Who gets past the door. The stranger is another tenant's admin, and "scoped" an admin of "/a".
ALLOWED = {
    **dict.fromkeys(["Check", "Health.Watch", "ServerReflectionInfo"], OPEN),
    **dict.fromkeys(["Get", "List", "Search", "SearchMany", "Describe", "ListScopes"], READ),
    **dict.fromkeys(["ListTags", "ListSpaces", "ListVersions", "Watch", "ListEdges"], READ),
    **dict.fromkeys(["Traverse", "ListFeedback", "GetPolicy", "Download", "ListArtifacts"], READ),
    **dict.fromkeys(["Upsert", "Commit", "Delete", "Purge", "CreateSpace", "Link"], WRITE),
    **dict.fromkeys(["Unlink", "Touch", "AddFeedback", "DeleteArtifacts"], WRITE),
    # An empty request attaches the artifact to no memory.
    "Upload": WRITE - {"scoped"},
    "Save": READ - {"scoped"},
    **dict.fromkeys(["Restore", "DropSpace", "VerifyIndex", "SetPolicy", "RunUpkeep"], ADMIN),
    "EraseTenant": ADMIN,
    # It names no tenant, and lists only the key's own.
    "ListTenants": ADMIN | {"stranger"},
    "GetStatus": {"root"},
}


def reflected(channel):
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = descriptor_pool.DescriptorPool(database)
    for name in database.get_services():
        for method in pool.FindServiceByName(name).methods:
            health_watch = method.full_name.endswith("Health.Watch")
            yield "Health.Watch" if health_watch else method.name, f"/{name}/{method.name}"


def outcome(api, path):
    call = api.channel.stream_stream(path)(iter([b""]), **api.options)
    try:
        next(call, None)
    except grpc.RpcError as error:
        return error.code().name
    finally:
        call.cancel()
    return "OK"


def test_each_rpc_admits_only_the_keys_that_its_rule_allows(site, owner):
    callers = {
        "none": site.keyless(owner.tenant),
        "wrong": owner.with_key(site.root[:-1] + "x"),
        "stranger": site.limited(owner, "admin", tenants=["another"]),
        "read": site.limited(owner, "read"),
        "write": site.limited(owner, "write"),
        "scoped": site.limited(owner, "admin", ["/a"]),
        "admin": site.limited(owner, "admin"),
        "root": owner,
    }
    paths = dict(reflected(owner.channel))
    assert paths.keys() == ALLOWED.keys()
    for name, path in paths.items():
        for who, api in callers.items():
            code = outcome(api, path)
            if who in ALLOWED[name]:
                assert code in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS"), (
                    name,
                    who,
                )
            elif who in ("none", "wrong"):
                assert code == "UNAUTHENTICATED", (name, who)
            else:
                assert code == "PERMISSION_DENIED", (name, who)


def test_an_rpc_without_a_rule_is_refused_even_without_keys(tmp_path, monkeypatch):
    monkeypatch.delitem(rules.RULES, "/memoryd.v1.MemoryService/Describe")
    with (
        serving(tmp_path) as (_, tenant),
        refused("NOT_ALLOWED", "no rule", code="PERMISSION_DENIED"),
    ):
        tenant().count()


def test_a_key_for_one_tenant_needs_no_header(site, owner):
    one, two = site.limited(owner), site.limited(owner, tenants=[owner.tenant, "second"])
    for api in (one, two):
        api.options["metadata"] = [("authorization", f"bearer {api.token}")]
    one.upsert(memory("a"))
    assert owner.count() == 1
    with refused("INVALID_FIELD", "x-tenant-id", "several"):
        two.count()


@pytest.mark.parametrize("header", ["authorization", "x-tenant-id"])
def test_a_second_header_cannot_contradict_the_first(site, owner, header):
    api = site.limited(owner)
    api.options["metadata"].append((header, "other"))
    with refused("INVALID_FIELD", header):
        api.count()


def test_an_admin_lists_only_the_tenants_of_its_key(site, owner):
    other = site.owner()
    for api in (owner, other):
        api.upsert(memory("a"))
    api = site.limited(owner, "admin", tenants=[owner.tenant, "unused"])
    assert list(api.tenants()) == [owner.tenant]
    assert {owner.tenant, other.tenant} <= owner.tenants().keys()
