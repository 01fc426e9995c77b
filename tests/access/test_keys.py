"""Making and revoking keys, beside real server processes."""

import json
import queue
import stat

import grpc
import pytest

from memoryd import Client, UnauthenticatedError
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import Api, memory, refused
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import addresses
from support.operating import command, start


def turned_away():
    return refused("INVALID_KEY", code="UNAUTHENTICATED")


def create(*flags):
    lines = command("keys", "create", "--json", *flags).splitlines()
    return next(json.loads(line) for line in lines if line.startswith("{"))


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    on_postgres = request.param == "postgres"
    store = request.getfixturevalue("postgres").new_database() if on_postgres else "sqlite"
    return "--data", tmp_path / "data", "--store", store


def test_a_key_works_from_its_making_to_its_revoking_even_on_open_streams(where):
    with (
        ServerProcess(where[1], "--embedder", "none", *where[2:]) as server,
        connect(server) as line,
    ):
        keyless = Api(line, "acme")
        early = keyless.watch()
        key = create(*where, "--tenant", "acme", "--name", "billing")
        for call in (keyless.count, early.parts):
            with turned_away():
                call()
        api, feed = keyless.with_key(key["token"]), queue.SimpleQueue()
        stream = api.stream(iter(feed.get, None))
        feed.put(pb.UpsertRequest(memories=[memory("a")]))
        next(stream)
        watch = api.watch()

        assert command("keys", "revoke", key["id"], *where) == "Revoked 1 key.\n"

        for call in (api.count, watch.parts, lambda: next(stream), keyless.count):
            with turned_away():
                call()
        feed.put(None)
        listed = json.loads(command("keys", "list", "--json", *where))
        assert (listed["name"], listed["tenants"]) == ("billing", ["acme"])
        assert "revoke_time" in listed
        assert "token" not in listed
        assert key["id"] in {event.get("key") for event in server.events}
        secret = key["token"].rpartition("_")[2]
        assert secret not in server.log
        files = [path for path in where[1].rglob("*") if path.is_file()]
        assert not any(secret.encode() in path.read_bytes() for path in files)


def test_a_message_sent_just_after_a_revocation_is_not_stored(site, owner):
    api, feed = site.limited(owner), queue.SimpleQueue()
    stream = api.stream(iter(feed.get, None))
    feed.put(pb.UpsertRequest(memories=[memory("before")]))
    next(stream)
    site.keys.revoke([api.key.id])
    feed.put(pb.UpsertRequest(memories=[memory("after")]))
    feed.put(None)
    with turned_away():
        next(stream)
    assert owner.count() == 1


def test_erasing_a_tenant_takes_it_out_of_its_keys(site, owner):
    other = site.owner()
    own = site.limited(owner, "admin")
    shared = site.limited(owner, tenants=[owner.tenant, other.tenant])
    own.upsert(memory("a"))
    erased = own.erase_tenant()
    assert (erased.deleted_count, erased.revoked_key_count) == (1, 1)
    with turned_away():
        own.count()
    with refused("NOT_ALLOWED", code="PERMISSION_DENIED"):
        shared.count()
    assert other.with_key(shared.token).count() == 0


def test_an_erased_tenants_name_and_content_leave_the_files(tmp_path):
    with ServerProcess(tmp_path, "--embedder", "none") as server:
        flags = "--server", server.address
        command("add", "Hush hush", "--tenant", "leaving-corp", *flags)
        assert "leaving-corp" in command("tenants", "list", *flags)
        said = command("tenants", "erase", "leaving-corp", *flags)
        assert said == "Erased leaving-corp, with 1 memory. Revoked 0 keys.\n"
        files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"leaving-corp" not in files
    assert b"Hush" not in files


def test_the_client_and_the_commands_send_a_key(tmp_path):
    making = start("keys", "create", "--data", tmp_path / "new", "--tenant", "t", "--scope", "/a")
    [token] = [line for line in making.communicate()[0].split("\n") if line.startswith("memoryd_")]
    with ServerProcess(tmp_path / "new", "--embedder", "none") as server:
        flags = "--server", server.address
        refusal = command("count", *flags, status=1)
        assert "needs an API key" in refusal
        assert "MEMORYD_API_KEY" in refusal
        command("add", "hello", "--scope", "/a", *flags, env={"MEMORYD_API_KEY": token})
        assert command("health", *flags) == "SERVING\n"
        with Client(server.address, api_key=token) as client:
            assert [hit.memory.content for hit in client.search("hello")] == ["hello"]
            with pytest.raises(UnauthenticatedError):
                client.with_options(api_key="wrong").count()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("create",), "--tenant NAME or --all-tenants"),
        (("create", "--tenant", "a", "--all-tenants"), "--tenant NAME or --all-tenants"),
        (("create", "--tenant", ""), "printable ASCII"),
        (("create", "--tenant", "a", "--scope", ""), "must not be empty"),
        (("list",), "holds no store"),
    ],
)
def test_a_mistake_makes_no_key(tmp_path, flags, words):
    process = start("keys", *flags, "--data", tmp_path)
    said = process.communicate()[0]
    assert process.returncode
    assert words in said
    assert "memoryd_" not in said


def test_without_keys_only_this_machine_is_listened_to(tmp_path):
    said = command("serve", "--data", tmp_path, "--listen", "0.0.0.0:0", status=1)
    assert "memoryd keys create" in said
    local = ["127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1", "unix:/s", "unix-abstract:s"]
    assert all(map(addresses.is_local, local))
    others = ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "unixbox:1", "127.0.0.1.example:1", "0:1"]
    assert not any(map(addresses.is_local, others))


def test_with_a_key_any_address_is_listened_to(tmp_path):
    key = create("--data", tmp_path, "--all-tenants", "--role", "admin")
    with ServerProcess(tmp_path, "--embedder", "none", "--listen", "0.0.0.0:0") as server:
        with grpc.insecure_channel(server.address.replace("0.0.0.0", "127.0.0.1")) as line:
            assert Api(line, "t").with_key(key["token"]).status().keys_required
        assert "clear text" in server.log


@pytest.mark.parametrize("index", ["embedded", "qdrant-edge"])
def test_all_files_are_private_even_in_an_open_folder(tmp_path, index):
    tmp_path.chmod(0o755)
    flags = "--embedder", "none", "--index", index, "--audit-log", tmp_path / "audit"
    with ServerProcess(tmp_path, *flags) as server, connect(server) as line:
        api = Api(line, "t")
        api.upsert(memory("a"))
        api.search(vector=[1, 0])
        server.stop()
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert len(modes) > 2
    assert [path for path, mode in modes.items() if mode & 0o077] == []
