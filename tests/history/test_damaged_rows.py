"""One damaged row is named, stops nothing else, and can be deleted, overwritten or mended."""

import random

import pytest

from history.sizes import assert_weighed
from memoryd import Client
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    KEYWORD,
    edge,
    forget,
    ids,
    memory,
    outcome,
    patch,
    put,
    refused,
    supersede,
    text,
    where,
)
from memoryd_server import maintenance
from memoryd_server.engine.keys import Keys
from memoryd_server.errors import SetupError
from memoryd_server.model.keys import Role
from memoryd_server.settings import Settings
from support import plugins
from support.operating import command

BOB = Filter(scopes=["/bob"])
LABELS = {"scope": "/bob", "tags": ["food"], "thread": "chat", "metadata": {"n": 1}}
LONG = "a long first draft " + "and more of it " * 600


def furnish(api):
    api.upsert(memory("bad", LONG, **LABELS), request_id="first")
    api.upsert(*(memory(id, f"{id} peanuts", **LABELS) for id in ("bad", "good", "fine")))
    api.upsert(memory("other", "other peanuts", scope="/eve"))
    api.link(edge("good", "bad"), edge("good", "fine"))
    api.rate("bad", note="well put")
    api.upload("attached", b"attached bytes", memory_id="bad", mime_type="text/plain")
    api.set_policy(metadata_schema_json='{"type": "object"}')


def spoil(database, table, column, text, bits=0x80):
    """Flips bits of one byte, in the one value that holds the text or else at that place."""
    ((old,),) = (
        row
        for row in database.run(f"SELECT {column} FROM {table}")
        if row[0] and (b"bad peanuts" if isinstance(text, int) else text) in row[0]
    )
    place = text % len(old) if isinstance(text, int) else old.index(text) + 1
    new = old[:place] + bytes([old[place] ^ bits]) + old[place + 1 :]
    database.run(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", new, old)


def named():
    return refused("STORAGE_CORRUPT", "'bad'", "memoryd repair", code="DATA_LOSS")


@pytest.fixture
def damaged(request, database, replica):
    """A server whose index is built after the damage."""
    with replica(index=getattr(request, "param", "embedded")) as tenant:
        furnish(tenant())
        spoil(database, "memories", "body", b"bad peanuts")
        rebuild(tenant)
        yield tenant


def rebuild(tenant):
    for space in tenant.engine.store.spaces():
        tenant.engine.follower.forget(space.number)


def repair(database, tmp_path, *flags, status=0):
    return command("repair", "--store", database.store, "--data", tmp_path, *flags, status=status)


@pytest.mark.parametrize("damaged", ["embedded", "qdrant://:memory:", "qdrant-edge"], indirect=True)
def test_a_damaged_memory_is_named_and_the_others_are_served(damaged, caplog):
    api, others = damaged(), ["fine", "good", "other"]
    assert sorted(ids(api.search("peanuts", mode=KEYWORD))) == others
    assert sorted(ids(api.search("peanuts", vector=[1, 0], neighbours=2))) == others
    for order in pb.ListOrder.values():
        assert sorted(ids(api.list(order=order, page_size=1))) == others
        assert sorted(ids(api.list(BOB, order=order, page_size=1))) == others[:2]
    assert (api.count(), api.count(BOB)) == (4, 3)
    assert sorted(ids(api.traverse("good"))) == ["fine", "good"]
    assert [each.key for each in api.artifacts()] == ["attached"]
    api.set_policy(merge_similarity=0.99)
    api.run_upkeep(dry_run=True)
    api.upsert(memory("new", "fresh", (0, 1), **LABELS), dedupe={"equal_text": True})
    with Client(damaged.address) as client:
        assert client.verify_index().sound
    assert "event='memory is damaged' tenant='default' space='default' id='bad'" in caplog.text


def test_nothing_passes_a_damaged_memory_off_as_whole(damaged, database, tmp_path, monkeypatch):
    api = damaged()
    for call in (
        lambda: api.get("good", "bad"),
        lambda: api.versions("bad"),
        lambda: api.touch("bad"),
        lambda: api.commit(patch("bad", tags=["x"])),
        lambda: api.commit(forget("bad")),
        lambda: api.commit(supersede("bad", memory())),
        api.save,
    ):
        with named():
            call()
    monkeypatch.setattr(maintenance, "open_embedder", lambda *_, **__: plugins.HashedEmbedder(2))
    settings = Settings(tmp_path, store=database.store)
    with pytest.raises(SetupError, match="'bad' is damaged"):
        maintenance.reembed(settings, "default", "default", True, lambda *_: None)


@pytest.mark.parametrize(
    ("erase", "left"),
    [
        (lambda api: api.delete("bad"), ["fine", "good", "other"]),
        (lambda api: api.commit(pb.Mutation(delete_id="bad")), ["fine", "good", "other"]),
        (lambda api: api.purge(BOB), ["other"]),
        (lambda api: api.purge(where("metadata.n", eq=1)), ["other"]),
        (lambda api: api.purge(everything=True), []),
    ],
    ids=["delete", "commit", "purge of a scope", "purge by metadata", "purge of all"],
)
def test_a_damaged_memory_is_erased_like_any_other(damaged, database, erase, left):
    api = damaged()
    with api.watch(BOB) as watch:
        assert "deleted bad" in watch.story(erase(api).revision)[0]
    assert (sorted(ids(api.list())), api.count(), api.get("bad")) == (left, len(left), [])
    assert database.run("SELECT key FROM versions") == database.run("SELECT key FROM pieces") == []
    assert api.save()


def left_out(api, filter=None, **fields):
    request, found = pb.ListRequest(filter=filter, page_size=1, **fields), set()
    while True:
        page = api.memories.List(request, **api.options)
        found.update(page.damaged_ids)
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token


@pytest.mark.parametrize("index", ["embedded", "qdrant://:memory:", "qdrant-edge"])
@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize(
    ("label", "filter"), [(b"/ann", Filter(scopes=["/ann"])), (b"rare", where("tags", eq="rare"))]
)
def test_a_filter_does_not_miss_a_memory_whose_label_is_damaged(
    database, replica, index, rebuilt, label, filter
):
    with replica(index=index) as tenant:
        api = tenant()
        api.upsert(memory("bad", "bad", scope="/ann", tags=["rare"]))
        api.upsert(memory("eve", "eve", scope="/eve"))
        assert (ids(api.list(filter)), left_out(api, filter)) == (["bad"], set())
        spoil(database, "memories", "body", label, 1)
        if rebuilt:
            rebuild(tenant)
        api.upsert(memory("good", "good", scope="/ann", tags=["rare"]))
        for order in pb.ListOrder.values():
            assert left_out(api, filter, order=order) == left_out(api, order=order) == {"bad"}
        for dry_run in (True, False):
            with named():
                api.purge(filter, dry_run=dry_run)
        assert ids(api.list(filter)) == ["good"]
        assert left_out(api, Filter(scopes=["/eve"])) == set()
        assert api.purge(Filter(scopes=["/eve"])).deleted_count == 1
        api.delete("bad")
        assert api.purge(filter).deleted_count == 1


def test_a_purge_does_not_take_a_damaged_label_for_an_absent_one(database, replica):
    with replica() as tenant:
        api = tenant()
        api.upsert(memory("bad", "bad", tags=["keep"]))
        spoil(database, "memories", "body", b"keep", 1)
        rebuild(tenant)
        with named():
            api.purge(Filter(none_of=[where("tags", eq="keep")]))
        assert api.count() == 1


def test_a_key_learns_no_damaged_id_that_may_be_out_of_its_reach(database, replica):
    with replica() as tenant:
        tenant().upsert(memory("bad", "bad", scope="/ann"), memory("good", "good", scope="/eve"))
        spoil(database, "memories", "body", b"/ann", 1)
        rebuild(tenant)
        keys = Keys(tenant.engine.store)
        tokens = [keys.create(Role.write, ["default"], [s], "")[1] for s in ("/ann", "/eve")]
    with replica() as tenant:
        ann, eve = map(tenant().with_key, tokens)
        assert (left_out(ann), left_out(eve)) == ({""}, set())
        with refused("STORAGE_CORRUPT", "a memory is damaged", code="DATA_LOSS"):
            ann.purge(everything=True)


@pytest.mark.parametrize("words", [["export"], ["export", "--format", "strands"], ["list"]])
def test_a_command_prints_the_rest_names_what_it_lacks_and_fails(damaged, words):
    output = command(*words, "--server", damaged.address, status=1)
    assert all(f"{id} peanuts" in output for id in ("good", "fine", "other"))
    assert output.count("the memory 'bad' is damaged") == 1
    assert ('"from_id"' in output) == (words == ["export"])
    assert "damaged" not in command(*words, "--server", damaged.address, "--scope", "/eve")


def test_the_python_client_logs_what_a_listing_lacks(damaged, caplog):
    with Client(damaged.address) as client:
        assert len(list(client.list())) == 3
    assert "the listing leaves out 'bad'" in caplog.text


def test_an_overwrite_takes_the_damaged_versions_place(damaged):
    api = damaged()
    api.commit(put(memory("bad", "new peanuts", scope="/bob")))
    assert [(v.version, v.content) for v in api.versions("bad")] == [(2, "new peanuts"), (1, LONG)]
    assert ids(api.search("new", mode=KEYWORD)) == ["bad"]
    assert (api.tags(), len(api.edges()), len(api.feedback("bad"))) == ([("food", 2)], 2, 1)
    assert_weighed(damaged.engine.store)


def test_counts_are_right_again_wherever_the_bit_was(database, replica):
    rng = random.Random(0)
    with replica() as tenant:
        api = tenant()
        api.upsert(memory("good", "good peanuts", **LABELS))
        for turn in range(30):
            api.upsert(memory("bad", "bad peanuts", expire_time={"seconds": 2**33}, **LABELS))
            spoil(database, "memories", "body", rng.randrange(1000), 1 << rng.randrange(8))
            rebuild(tenant)
            assert ids(api.search("peanuts", mode=KEYWORD)) == ["good"]
            if turn % 3 == 0:
                api.upsert(memory("bad", "whole", **LABELS))
            api.purge(where("id", eq="bad")) if turn % 3 == 1 else api.delete("bad")
            assert (api.scopes(), api.tags()) == ([("/bob", 1)], [("food", 1)])
        assert_weighed(tenant.engine.store)


def test_a_text_is_embedded_in_place_of_a_damaged_one(database, replica, monkeypatch):
    monkeypatch.setattr(
        "memoryd_server.factory.open_embedder", lambda *_, **__: plugins.HashedEmbedder(2)
    )
    with replica() as tenant:
        api = tenant()
        api.upsert(text("bad", "bad peanuts"))
        spoil(database, "memories", "body", b"bad peanuts")
        api.upsert(text("bad", "bad peanuts"))
        assert len(api.get("bad", with_vectors=True)[0].vector) == 2


def test_a_damaged_key_or_policy_stops_no_other_tenant(database, replica):
    with replica() as tenant:
        furnish(tenant())
        keys = Keys(tenant.engine.store)
        tokens = [keys.create(Role.admin, None, (), name)[1] for name in ("sound", "spoilt")]
    spoil(database, "spaces", "policy", b"object")
    spoil(database, "api_keys", "body", b"spoilt")
    with replica() as tenant:
        sound, spoilt = (tenant("other").with_key(token) for token in tokens)
        sound.upsert(memory())
        assert (sound.count(), outcome(spoilt.count)) == (1, "UNAUTHENTICATED")
        assert [space.tenant for space in tenant.engine.store.spaces()] == ["other"]
        assert outcome(tenant().with_key(tokens[0]).count) == "DATA_LOSS"


PLACES = [
    ("memories", "body", b"bad peanuts", "memory 'bad' in the space 'default' of the tenant"),
    ("pieces", "data", b"first draft", "version"),
    ("feedback", "body", b"well put", "feedback 1 of the memory 'bad'"),
    ("artifacts", "body", b"text/plain", "artifact 'attached'"),
    ("spaces", "policy", b"object", "policy in the space 'default'"),
    ("receipts", "response", b"first", "receipt 'first'"),
    ("api_keys", "body", b"the key's name", "key '"),
]


def test_repair_mends_one_wrong_bit_in_any_row_beside_a_server(database, replica, tmp_path):
    with replica() as tenant:
        furnish(tenant())
        api = tenant().with_key(Keys(tenant.engine.store).create(Role.admin, None, (), "")[1])
        Keys(tenant.engine.store).create(Role.read, None, (), "the key's name")
        held = api.everything()
        assert repair(database, tmp_path) == "No row is damaged.\n"
        spoil(database, *PLACES[0][:3])
        rebuild(tenant)
        assert "bad" not in ids(api.search("peanuts", mode=KEYWORD))
        for table, column, words, _ in PLACES[1:]:
            spoil(database, table, column, words)
        report = repair(database, tmp_path)
        assert all(name in report for *_, name in PLACES), report
        assert report.endswith(f"\n{len(PLACES)} mended.\n")
        assert api.everything() == held
        assert "bad" in ids(api.search("peanuts", mode=KEYWORD))


@pytest.mark.parametrize("memory_too", [False, True])
def test_repair_erases_what_it_cannot_mend_only_when_told(database, replica, tmp_path, memory_too):
    places = PLACES[0 if memory_too else 1 :]
    with replica() as tenant:
        furnish(tenant())
        tenant().upload("free", b"free bytes")
        token = Keys(tenant.engine.store).create(Role.admin, None, (), "the key's name")[1]
    for table, column, words, _ in (*places, ("chunks", "data", b"free bytes", "")):
        spoil(database, table, column, words, 0xFF)
    report = repair(database, tmp_path, status=1)
    assert all(f"damaged: {name}" in report for *_, name in places), report
    assert "damaged: artifact 'free'" in report
    assert "erased." in repair(database, tmp_path, "--erase")
    assert repair(database, tmp_path) == "No row is damaged.\n"
    with replica() as tenant:
        assert (
            outcome(tenant().count) == outcome(tenant().with_key(token).count) == "UNAUTHENTICATED"
        )
        api = tenant().with_key(Keys(tenant.engine.store).create(Role.admin, None, (), "")[1])
        assert (api.count(), api.artifacts()) == (4 - memory_too, [])
        assert api.save()
        assert_weighed(tenant.engine.store)
