"""A key with a scope limit can neither see nor change what lies outside it."""

import random

import grpc
import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    KEYWORD,
    delete,
    edge,
    forget,
    ids,
    link,
    memory,
    patch,
    put,
    refused,
    revert,
    supersede,
    text,
    towards,
    unlink,
)
from memoryd_server.engine.keys import Keys
from memoryd_server.model.keys import Role
from memoryd_server.settings import Settings
from support.operating import serving

REACH = ["/users/ann", "/team/red", "/team/red-2"]
INSIDE = ["/users/ann", "/users/ann/work", "/team/red/x", "/team/red-2"]
OUTSIDE = ["/", "/users", "/users/anna", "/users/bob", "/team/red-3", "/team/blue/x"]
OWN, FOREIGN = [f"own{n}" for n in range(12)], [f"foreign{n}" for n in range(12)]
WORDS = ["red", "green", "tea", "train", "garden"]


def denied(*words):
    return refused("NOT_ALLOWED", *words, code="PERMISSION_DENIED")


def fill(api, names, scopes):
    rng = random.Random(names[0])
    for _ in range(2):
        api.upsert(
            *(
                memory(
                    name,
                    " ".join(rng.choices(WORDS, k=3)),
                    towards(rng.randrange(90)),
                    scope=scopes[n % len(scopes)],
                    tags=rng.sample(WORDS, 2),
                    thread="chat",
                    create_time={"seconds": rng.randrange(10**6)},
                )
                for n, name in enumerate(names)
            )
        )
    api.link(*(edge(*rng.sample(names, 2)) for _ in range(12)))
    for name in names[:3]:
        api.rate(name, note=name)
        api.upload(f"{name}.txt", name.encode(), memory_id=name)


def plain(value):
    """Without revisions and the times of writes, which differ between any two tenants."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if not hasattr(value, "ListFields"):
        return value
    skipped = ("revision", "revisions", "update_time", "time", "access_time")
    skipped += ("create_time",) * (value.DESCRIPTOR.name == "Artifact")
    return {
        field.name: plain(list(part) if hasattr(part, "append") else part)
        for field, part in value.ListFields()
        if field.name not in skipped
    }


def answer(call):
    try:
        return plain(call())
    except grpc.RpcError as error:
        return error.code().name, error.details()


def reads(api):
    names = OWN + FOREIGN
    filters = [None, *(Filter(scopes=[s]) for s in ("/", "/users", "/users/bob", "/team/red/x"))]
    filters.append(Filter(none_of=[Filter(scopes=["/users/ann"])]))
    for each in filters:
        yield lambda f=each: api.describe(f)
        for order in pb.ListOrder.values():
            yield lambda f=each, o=order: api.list(f, order=o, page_size=5)
        yield lambda f=each: api.search(vector=[1, 0], filter=f, limit=30)
        yield lambda f=each: api.search("green tea", mode=KEYWORD, filter=f)
        yield lambda f=each: api.search("train", vector=[1, 1], filter=f, neighbours=3)
    for scope in ("/", "/users", "/team", "/users/ann", "/users/bob"):
        yield lambda s=scope: api.scopes(s, page_size=1)
        yield lambda s=scope: api.tags(s, page_size=2)
    yield lambda: api.get(*names)
    yield lambda: api.get(*names, as_of_time={"seconds": 2**33})
    yield api.spaces
    yield lambda: api.create_space("default", own_vectors=True, exist_ok=True)
    yield api.edges
    yield lambda: api.edges(*names)
    yield lambda: api.artifacts(page_size=1)
    yield lambda: api.download("free")
    for name in (OWN[0], FOREIGN[0]):
        yield lambda n=name: api.traverse(n, depth=5)
        yield lambda n=name: api.versions(n)
        yield lambda n=name: api.feedback(n)
        yield lambda n=name: api.download(f"{n}.txt")
        yield lambda n=name: api.artifacts(memory_id=n)


def writes(api):
    own, other = OWN[1], FOREIGN[1]
    for mutation in (
        patch(other, content="changed"),
        forget(other),
        delete(other),
        delete(other, expected_revision=1),
        revert(other, 1),
        supersede(other, memory("new", scope=REACH[0])),
        link(own, other),
        link(other, own),
        unlink(own, other),
    ):
        yield lambda m=mutation: api.commit(m)
    yield lambda: api.touch(own, other)
    yield lambda: api.rate(other)
    yield lambda: api.rate(own)
    yield lambda: api.upload("new", memory_id=other)
    yield lambda: api.delete_artifacts(f"{other}.txt", "free")
    yield lambda: api.delete(*FOREIGN)
    yield lambda: api.purge(Filter(scopes=["/users"]), dry_run=True)
    yield lambda: api.purge(Filter(scopes=["/users/bob"]))
    yield api.purge


@pytest.fixture
def crowded(owner):
    fill(owner, FOREIGN, OUTSIDE)
    fill(owner, OWN, INSIDE)
    owner.upload("free")
    owner.link(*(edge(a, b, "part_of") for a, b in zip(OWN, FOREIGN, strict=True)))
    owner.link(edge(FOREIGN[0], OWN[5]))
    return owner


def test_every_answer_is_as_if_the_other_scopes_were_empty(site, crowded):
    alone = site.owner()
    fill(alone, OWN, INSIDE)
    before = crowded.get(*FOREIGN), crowded.edges(), crowded.artifacts()
    among, apart = site.limited(crowded, scopes=REACH), site.limited(alone, scopes=REACH)
    for ours, theirs in ((among, alone), (among, apart)):
        assert list(map(answer, reads(ours))) == list(map(answer, reads(theirs)))
    assert list(map(answer, writes(among))) == list(map(answer, writes(apart)))
    assert (crowded.get(*FOREIGN), crowded.edges(), crowded.artifacts()) == before
    assert among.purge(everything=True).deleted_count == len(OWN)
    assert crowded.get(*OWN, *FOREIGN) == before[0]


def test_a_write_needs_both_the_old_scope_and_the_new(site, crowded):
    api = site.limited(crowded, scopes=REACH)
    twin = crowded.get(FOREIGN[0])[0].content
    with crowded.unchanged():
        for write in (
            lambda: api.upsert(memory("new")),
            lambda: api.upsert(memory("new", twin), dedupe={"equal_text": True}),
            lambda: api.upsert(memory(FOREIGN[0], scope=REACH[0])),
            lambda: api.upsert(memory(OWN[0], scope="/users/anna")),
            lambda: api.commit(patch(OWN[0], scope="/users")),
            lambda: api.commit(patch(OWN[0], scope="")),
            lambda: api.commit(delete(FOREIGN[0]), put(memory(FOREIGN[0], scope=REACH[0]))),
            lambda: api.commit(supersede(OWN[0], memory("new", scope="/users/bob"))),
            lambda: api.commit(supersede(OWN[0], memory(FOREIGN[0]))),
            lambda: api.upload("new"),
            lambda: api.upload("free", memory_id=OWN[0]),
            lambda: api.upload(f"{FOREIGN[0]}.txt", memory_id=OWN[0]),
        ):
            with denied("scope"):
                write()
    api.commit(supersede(OWN[0], memory("next")), patch(OWN[1], scope="/team/red"))
    response = api.upsert(memory("out"), memory("in", scope=REACH[0]), skip_invalid=True)
    assert list(response.ids) == ["", "in"]


def test_a_version_from_another_scope_stays_hidden(site, owner):
    api = site.limited(owner, scopes=["/a"])
    first = owner.upsert(memory("m", "secret", scope="/b")).revision
    owner.commit(patch("m", content="public", scope="/a"))
    assert [version.content for version in api.versions("m")] == ["public"]
    assert api.get("m", as_of_revision=first) == []
    with denied():
        api.commit(revert("m", 1))


def test_a_watch_hears_nothing_of_other_scopes(site, owner):
    api = site.limited(owner, "read", ["/a"])
    with api.watch() as everything, api.watch(Filter(scopes=["/b", "/a/x"])) as asked:
        owner.upsert(memory("mine", scope="/a/x"), memory("other", scope="/b"))
        owner.link(edge("mine", "other"))
        owner.upsert(memory("other", "changed", scope="/b"))
        last = owner.commit(patch("mine", scope="/b")).revision
        for watch in (everything, asked):
            assert watch.story(last) == [["put mine"], ["left mine"]]
        owner.delete("other")
        owner.delete("mine")
        last = owner.upsert(memory("next", scope="/a/x")).revision
        for watch in (everything, asked):
            assert watch.story(last) == [["put next"]]


def test_a_request_id_cannot_replay_the_answer_of_another_reach(site, owner):
    owner.upsert(memory("a", scope="/a"), memory("b", scope="/b"), memory("c", scope="/b"))
    first, second = site.limited(owner, scopes=["/b"]), site.limited(owner, scopes=["/a"])
    assert first.purge(everything=True, request_id="r").deleted_count == 2
    assert second.purge(everything=True, request_id="r").deleted_count == 1
    rotated = site.limited(owner, scopes=["/b/"])
    assert rotated.purge(everything=True, request_id="r").deleted_count == 2
    assert ids(owner.list()) == []


def test_a_limited_key_cannot_take_the_embedder_from_other_scopes(tmp_path):
    with serving(tmp_path, embedder=Settings.embedder) as (server, tenant):
        keys = Keys(server.engine.store)
        ann, bob, owner = (
            tenant().with_key(keys.create(Role.write, ["default"], scopes, "")[1])
            for scopes in (["/ann"], ["/bob"], ())
        )
        own = memory("own", vector=[1, 2, 3], scope="/ann")
        with denied("Create the space first"):
            ann.upsert(own)
        with denied("Create the space first"):
            ann.create_space("default", vector_size=3)
        with refused("MODEL_MISMATCH", code="FAILED_PRECONDITION"):
            ann.upsert(memory(vector=[1, 2, 3], scope="/ann", vector_model="mine"))
        model = server.engine.embedder.model
        with refused("VECTOR_SIZE_MISMATCH"):
            ann.upsert(memory(vector=[1, 2, 3], scope="/ann", vector_model=model))
        bob.upsert(text("pet", "Bob has a puppy", scope="/bob"))
        assert ids(bob.search("dog")) == ["pet"]

        owner.create_space("own", vector_size=3)
        assert ann.upsert(own, space="own").ids == ["own"]
