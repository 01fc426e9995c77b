"""A test for each guarantee in docs/architecture.md, under its name."""

import json
import math
import struct
import threading
from contextlib import suppress

import grpc
import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter, Memory, Vector
from memoryd_conformance.api import (
    KEYWORD,
    at,
    delete,
    edge,
    forget,
    ids,
    memory,
    patch,
    put,
    refused,
    where,
)
from memoryd_conformance.threads import meanwhile, together
from memoryd_server.analysis.query import EVERYTHING


def test_durable(backend, process):
    if not backend.durable:
        pytest.skip("this store does not outlive its process")
    server, api = process
    killed = threading.Event()

    def batches():
        for batch in range(200):
            if killed.is_set():
                return
            memories = [
                memory(f"{batch}-{i}", f"batch{batch}", thread=str(batch)) for i in range(20)
            ]
            yield pb.UpsertRequest(memories=memories, request_id=str(batch))

    api.upsert(memory("erased", "gone"))
    api.delete("erased")
    acknowledged = []
    with suppress(grpc.RpcError):
        for response in api.stream(batches()):
            acknowledged += response.ids
            if len(acknowledged) == 200:
                server.kill()
                killed.set()
    server.start()

    stored = ids(api.list(page_size=1000))
    assert len(acknowledged) >= 200
    assert set(acknowledged) <= set(stored)
    assert len(stored) % 20 == 0
    assert "erased" not in stored
    assert len(api.search("batch9", limit=50)) == 20
    assert len(api.search(vector=[1, 0], limit=10_000)) == len(stored)
    assert api.delete().revision == 2 + len(stored) // 20


def test_atomic(api):
    """Each commit replaces five memories with five others, so every read must find one set."""

    def replace(n):
        new = [put(memory(f"{n}-{i}", f"word set{n}", tags=["t"], source=str(n))) for i in range(5)]
        api.commit(*new, *(delete(f"{n - 1}-{i}") for i in range(5)))

    tagged = where("tags", eq="t")
    with meanwhile(replace):
        for _ in range(25):
            for found in (
                api.list(),
                api.list(tagged),
                [hit.memory for hit in api.search(vector=[1, 0])],
                [hit.memory for hit in api.search("word", mode=KEYWORD, filter=tagged)],
                [hit.memory for hit in api.search("word", vector=[1, 0], limit=5)],
            ):
                assert len(found) == 5
                assert len({each.source for each in found}) == 1
            assert api.count() == api.count(tagged) == 5
            assert api.purge(tagged, dry_run=True).deleted_count == 5
            assert api.tags() == [("t", 5)]


def test_atomic_when_part_of_a_write_fails(api):
    before = api.upsert(memory("a", "old"))
    with refused("MEMORY_NOT_FOUND", "mutations[2]", "'missing'", code="NOT_FOUND"):
        api.commit(put(memory("b")), delete("a"), patch("missing", content="x"))
    with refused("INVALID_FIELD", "memories[1]"):
        api.upsert(memory("a", "new"), memory("c", importance=2))
    assert [(m.id, m.content, m.revision) for m in api.list()] == [("a", "old", before.revision)]


def test_atomic_restore(api, other):
    other.upsert(*(memory(f"new{i}") for i in range(30)))
    api.upsert(*(memory(f"old{i}") for i in range(20)))
    snapshots = api.save(), other.save()
    with meanwhile(lambda n: api.restore(snapshots[n % 2], replace=True)):
        for _ in range(20):
            assert api.count() in (20, 30)
            assert {id[:3] for id in ids(api.list())} in ({"old"}, {"new"})


def test_fresh(api):
    def write_then_read(worker):
        for n in range(10):
            id, angle = f"w{worker}n{n}", (worker * 10 + n) / 15
            vector = [math.cos(angle), math.sin(angle)]
            api.upsert(memory(id, id, vector, scope=f"/{worker}"))
            assert ids(api.search(vector=vector, limit=1)) == [id]
            assert ids(api.search(id, mode=KEYWORD)) == [id]
            assert api.count(Filter(scopes=[f"/{worker}"])) == n + 1

    together(write_then_read, range(4))


def test_fresh_after_many_searches_of_an_unchanged_space(api):
    changes = [
        (lambda: api.upsert(memory("a")), [1, 0], ["a"]),
        (lambda: api.upsert(memory("b")), [1, 0], ["a", "b"]),
        (lambda: api.restore(api.save(), replace=True), [1, 0], ["a", "b"]),
        (lambda: api.drop_space("default"), [1, 0], []),
        (lambda: api.upsert(memory("c")), [1, 0], ["c"]),
        (lambda: (api.drop_space("default"), api.upsert(memory("d", vector=[1]))), [1], ["d"]),
    ]
    for change, vector, expected in changes:
        change()
        assert [ids(api.search(vector=vector)) for _ in range(4)] == [expected] * 4


def test_once(api):
    first = api.upsert(memory(), request_id="r")
    assert together(lambda _: api.upsert(memory(), request_id="r"), range(4)) == [first] * 4
    racing = together(lambda _: api.commit(put(memory()), request_id="c"), range(4))
    assert racing == [racing[0]] * 4
    assert api.count() == 2

    deleted = api.delete(first.ids[0], request_id="d")
    api.upsert(memory(first.ids[0]))
    assert api.delete(first.ids[0], request_id="d") == deleted
    purged = api.purge(everything=True, request_id="p")
    api.upsert(memory("later"))
    assert api.purge(everything=True, request_id="p") == purged
    assert api.upsert(memory(), request_id="r") == first
    assert ids(api.list()) == ["later"]

    with refused("REQUEST_ID_REUSED", "'r'"):
        api.upsert(memory(content="another payload"), request_id="r")
    with refused("REQUEST_ID_REUSED"):
        api.delete("later", request_id="r")
    assert ids(api.list()) == ["later"]


def test_isolated(api, other):
    def answers():
        return (
            api.list(),
            api.search("apple pie", mode=KEYWORD),
            api.search("apple", vector=[1, 1]),
            api.describe(where("tags", eq="t")),
            api.scopes(),
            api.tags(),
            api.spaces(),
            api.delete("nothing").revision,
            api.save(),
        )

    api.upsert(memory("a", "apple pie", scope="/s", tags=["t"]), memory("b", "pie"), request_id="r")
    before = answers()
    theirs = [memory(id, "apple", [1, 1, 1], scope="/s", tags=["t"]) for id in "acdefg"]
    assert other.upsert(*theirs, request_id="r").revision == 1
    other.upsert(memory("a"), space="theirs")
    assert answers() == before
    with refused("SPACE_NOT_FOUND", code="NOT_FOUND"):
        api.get("a", space="theirs")
    with refused("INVALID_PAGE_TOKEN"):
        api.page(page_token=other.page(page_size=1).next_page_token)

    assert other.delete("a", "b").deleted_count == 1
    other.purge(everything=True)
    other.drop_space("default")
    assert answers() == before


def furnish(api, id, label, **fields):
    """A memory whose past, edge to "kept", feedback and artifact all hold the label."""
    for version in ("first", "second"):
        api.as_user(label).upsert(memory(id, f"{label} {version}"), **fields)
    api.upsert(memory("kept", "word", [1, 1]), **fields)
    api.link(edge(id, "kept", label), **fields)
    api.touch(id, **fields)
    api.rate(id, note=label, rater=label, **fields)
    api.upload(label, label.encode() * 5000, memory_id=id, **fields)


def test_isolated_in_history_edges_usage_upkeep_and_artifacts(api, other):
    def answers():
        return (
            api.everything(),
            api.traverse("kept", depth=3),
            api.get("a", as_of_revision=1),
            api.search("mine", vector=[1, 0], explain=True),
            api.run_upkeep(dry_run=True, policy={"merge_similarity": 0.9}),
            api.revision(),
        )

    furnish(api, "a", "mine")
    before = answers()
    with api.watch() as watch:
        for call in (other.versions, other.rate, other.feedback):
            with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
                call("a")
        with refused("ARTIFACT_NOT_FOUND", code="NOT_FOUND"):
            other.download("mine")
        assert (other.touch("a"), other.delete_artifacts("mine"), other.traverse("a")) == (0, 0, [])
        furnish(other, "a", "theirs")
        other.upload("mine", b"theirs")
        other.unlink(edge("a", "kept", "mine"))
        other.set_policy(prune_below=1, prune_age={"nanos": 1}, metadata_schema_json='{"not": {}}')
        assert len(other.run_upkeep().pruned_ids) == 2
        other.drop_space("default")
        assert answers() == before
        assert watch.story(api.upsert(memory("b")).revision) == [["put b"]]


def test_complete(api):
    """More than any page, batch or default limit inside the server or its backends."""
    total = 10_500
    batches = (
        pb.UpsertRequest(
            memories=[
                memory(str(i), "", None, {}, scope=f"/s/{i % 1100}", tags=[f"t{i % 1200}"])
                for i in range(start, start + 3500)
            ]
        )
        for start in range(0, total, 3500)
    )
    assert sum(len(response.ids) for response in api.stream(batches)) == total
    everything = Filter(scopes=["/s"])
    assert api.count() == api.count(everything) == total
    assert len(set(ids(api.list(page_size=4000)))) == total
    assert len(set(ids(api.list(everything, page_size=4000)))) == total
    assert len(api.get(*map(str, range(total)))) == total
    for counts, distinct in ((api.scopes("/s", page_size=1000), 1100), (api.tags(), 1200)):
        assert (len(counts), sum(count for _, count in counts)) == (distinct, total)
    assert api.purge(everything).deleted_count == total
    assert api.count() == api.count(everything) == 0


def test_exact(api):
    smallest = struct.unpack("f", b"\1\0\0\0")[0]
    numbers = {"i": 1, "f": 1.0, "big": 2**53 + 1, "huge": 10**400, "nul": "\0"}
    written = [
        Memory(
            id="i\0d 😀/é' OR 1=1 --%_",
            content="nul\0 e\u0301 é \u202e 北京 👩‍👩‍👧\r\n",
            scope="/Ü/ %_\0",
            tags=["b", "A", "b", "\0"],
            kind="Fact",
            importance=0.1 + 0.2,
            metadata_json=json.dumps(numbers, indent=1),
            source="Zoë",
            thread="t\0",
            vector=[0.1, -0.0, smallest],
            extra_vectors=[Vector(values=[3e38, -3e38, 1])],
            create_time=at(1_700_000_000, 123_456_789),
            expire_time=at(253_402_300_799, 999_999_999),
        ),
        memory("first", "", [0, 0, 0], scope="/", importance=0, create_time=at(-62_135_596_800, 1)),
        memory("epoch", " ", [1, 2, 3], scope="/", importance=1, create_time=at(0)),
    ]
    api.upsert(*written)
    by_search = {
        hit.memory.id: hit.memory for hit in api.search(vector=[1, 0, 0], with_vectors=True)
    }
    for sent, read in zip(written, api.get(*ids(written), with_vectors=True), strict=True):
        assert by_search.get(sent.id, read) == read
        read.ClearField("update_time")
        read.ClearField("revision")
        read.ClearField("version")
        assert read.SerializeToString() == sent.SerializeToString()
    assert set(by_search) == {written[0].id, "epoch"}
    summary = api.describe(where("id", exists=True))
    assert summary.oldest_time == written[1].create_time
    assert summary.newest_time == written[0].create_time


def test_erased(api, server):
    def secret(id):
        label = f"hush{api.tenant}{id}"
        fields = {"scope": f"/{id}/{label}", "tags": [label], "source": label, "thread": label}
        return memory(id, f"{label} word", metadata={label: label}, **fields)

    api.upsert(memory("kept", "word", [1, 1]), secret("deleted"), secret("purged"), request_id="r")
    api.upsert(secret("dropped"), space="side")
    assert len(api.search("word", vector=[1, 0])) == 3
    saved = api.save()
    api.delete("deleted")
    api.purge(Filter(scopes=["/purged"]))
    api.drop_space("side")

    assert ids(api.list()) == ids(api.search("word", vector=[1, 0])) == ["kept"]
    assert api.get("deleted", "purged") == api.tags() == api.scopes() == []
    assert api.count(where("tags", exists=True)) == 0
    engine = server.engine
    with engine.store.read(api.tenant) as reader:
        space = reader.space("default")
        assert b"hush" not in reader.receipt("r").response
    with engine.follower.select(space, EVERYTHING) as selection:
        assert len(selection.all()[0]) == 1
    assert api.restore(saved, replace=True).memory_count == 4


def test_erased_with_history_edges_feedback_and_artifacts(process):
    server, api = process
    erased = "deleted", "committed", "purged", "pruned"
    with api.watch() as start:
        for id in erased:
            furnish(api, id, f"hush-{id}")
    furnish(api, "dropped", "hush-dropped", space="side")
    api.commit(patch("pruned", importance=0), forget("deleted"))
    api.set_policy(prune_below=0.1, prune_age={"nanos": 1})
    api.run_upkeep()
    api.commit(delete("committed"))
    api.purge(where("id", eq="purged"))
    api.drop_space("side")
    last = api.delete("deleted").revision

    files = [file for file in server.data.glob("*") if file.is_file()]
    assert [file.name for file in files if b"hush" in file.read_bytes()] == []
    assert ids(api.traverse("kept", depth=3)) == ["kept"]
    assert api.edges() == api.artifacts() == api.get("deleted", as_of_revision=2) == []
    for call in (api.versions, api.feedback):
        with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
            call("deleted")
    with api.watch(token=start.token) as watch:
        told = {event for events in watch.story(last) for event in events}
    assert told == {"put kept", *(f"deleted {id}" for id in erased)}
    api.upsert(memory("deleted"))
    assert "hush" not in str(api.everything())
    assert api.get("deleted")[0].usage.ByteSize() == 0


def test_portable(api):
    """The right answers, worked out by hand, so that every backend is held to the same."""
    api.upsert(
        memory("a", "red fox", [1, 0], create_time=at(1)),
        memory("b", "red red hen house", [3, 4], create_time=at(2)),
        memory("c", "blue hen", [0, 2], create_time=at(2)),
        memory("d", "red fox", [-1, 0], create_time=at(0)),
    )
    hits = api.search(vector=[2, 0])
    assert [(h.memory.id, h.score) for h in hits] == [("a", 1), ("b", 0.6), ("c", 0), ("d", -1)]

    def bm25(count, length):
        return math.log(1 + 1.5 / 3.5) * count / (count + 1.2 * (0.25 + 0.75 * length / 2.5))

    hits = api.search("red", mode=KEYWORD)
    assert ids(hits) == ["b", "a", "d"]
    assert [hit.score for hit in hits] == pytest.approx([bm25(2, 4), bm25(1, 2), bm25(1, 2)])
    assert ids(api.search("red", mode=KEYWORD, limit=2)) == ["b", "a"]
    assert ids(api.list()) == ids(api.list(where("id", one_of=list("abcd")))) == list("bcad")
