"""Save and Restore."""

import hashlib
import io

import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import (
    KEYWORD,
    at,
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
    where,
)
from memoryd_conformance.past import aged, days, inherit
from memoryd_conformance.threads import meanwhile
from memoryd_server.engine import snapshot_file


def test_a_snapshot_restores_whole_into_another_tenant(api, other):
    api.upsert(text("b", "tea at five", tags=["t"], scope="/s"), text("a", "tea at five"))
    api.upsert(memory("v", metadata={"n": 2**53 + 1}), memory("x", expire_time=at(1)), space="own")
    api.create_space("empty", vector_size=7)
    response = other.restore(api.save(), chunk=7)

    assert (response.memory_count, response.revision) == (3, 1)
    assert other.spaces() == api.spaces()
    assert (other.export(), other.export("own")) == (api.export(), api.export("own"))
    assert (other.tags(), other.scopes()) == ([("t", 1)], [("/s", 1)])
    assert ids(other.search("drink")) == ids(api.search("drink")) == ["b", "a"]
    other.upsert(text("c", "coffee"))
    assert ids(other.search("coffee", mode=KEYWORD)) == ["c"]


def test_a_snapshot_carries_history_edges_usage_policies_and_artifacts(api, other):
    inherit(api, aged("faded", 10), aged("a", 0), aged("old", 0, ttl=days(9), expire_time=at(5e9)))
    api.as_user("ann").commit(patch("a", content="second", pinned=True), forget("old"))
    api.commit(supersede("old", memory("new")), link("a", "new", "part_of", 0.1))
    api.touch("a", "old")
    api.rate("a", False, note="first")
    api.as_user("bob").rate("a", score=0.3)
    api.upload("attached", bytes(range(256)) * 20_000, memory_id="a")
    api.upload("empty", b"", mime_type="text/plain")
    api.set_policy(decay_half_life=days(10), metadata_schema_json='{"required": ["n"]}')
    api.run_upkeep()
    api.create_space("files")
    api.upload("alone", space="files")
    other.restore(api.save())

    for space in ("", "files"):
        assert other.everything(space) == api.everything(space)
    assert [version.revision for version in other.versions("a")] == [1, 0]
    for order in (pb.LIST_ORDER_IMPORTANCE, pb.LIST_ORDER_ACCESS_TIME):
        assert ids(other.list(order=order)) == ids(api.list(order=order))
    assert ids(other.search(vector=[1, 0])) == ["faded", "a", "new"]
    moment = api.versions("a")[1].update_time
    assert other.get("a", as_of_time=moment)[0].content == "text"
    with refused("SCHEMA_VIOLATION"):
        other.upsert(memory())
    other.set_policy()
    assert other.upsert(memory(content="second"), dedupe={"equal_text": True}).ids == ["a"]
    other.touch("faded")
    other.commit(revert("a", 1))
    assert [(m.content, m.importance) for m in other.get("faded", "a")] == [("text", 0.5)] * 2


def test_a_tenant_that_holds_only_an_artifact_is_not_empty(api):
    saved = api.save()
    api.upload("k")
    with refused("TENANT_NOT_EMPTY", code="FAILED_PRECONDITION"):
        api.restore(saved)
    api.restore(saved, replace=True)
    assert api.artifacts() == []


def test_an_empty_tenant_has_a_snapshot(api, other):
    other.upsert(memory("a"))
    assert other.restore(api.save(), replace=True).memory_count == other.count() == 0


def test_replacing_data_must_be_asked_for_and_revisions_go_on(api):
    api.upsert(memory("saved"))
    saved = api.save()
    api.upsert(memory("later"))
    api.upsert(memory("a"), space="side")
    with refused("TENANT_NOT_EMPTY", "replace", code="FAILED_PRECONDITION"):
        api.restore(saved)
    assert api.count() == 2

    assert api.restore(saved, replace=True).revision == 4
    assert [(m.id, m.revision) for m in api.list(where("revision", eq=4))] == [("saved", 4)]
    assert ids(api.search(vector=[1, 0])) == ["saved"]
    assert [space.name for space in api.spaces()] == ["default"]
    assert api.commit(delete("saved", expected_revision=4)).revision == 5


def test_a_snapshot_shows_one_point_in_time_while_writes_go_on(api, other):
    api.upsert(*(memory(f"filler{i}", "", None, {}) for i in range(1000)))

    def move(n):
        api.commit(put(text("filler0", str(n))), put(text("last", str(n))))

    with meanwhile(move):
        snapshots = [api.save() for _ in range(3)]
    for saved in snapshots:
        other.restore(saved, replace=True)
        first, last = other.get("filler0", "last")
        assert first.content == last.content


def test_a_truncated_or_altered_snapshot_leaves_the_tenant_as_it_was(api, other):
    other.upsert(memory("theirs"))
    saved = other.save()
    api.upsert(memory("mine"))
    before = api.list()
    cut = [saved[:size] for size in range(0, len(saved), 3)]
    flipped = [saved[:i] + bytes([saved[i] ^ 1]) + saved[i + 1 :] for i in range(len(saved))]
    for damaged in (*cut, *flipped, saved + b"\0", saved * 2):
        with refused("INVALID_SNAPSHOT"):
            api.restore(damaged, replace=True)
    assert api.list() == before


def test_a_snapshot_of_a_newer_format_says_so(api):
    body = bytearray(api.save()[:-32])
    body[16] += 1
    with refused("INVALID_SNAPSHOT", "format version 2", "Upgrade"):
        api.restore(bytes(body) + hashlib.sha256(body).digest())


def stored(id, **fields):
    return memory(id, create_time=at(1), update_time=at(1), version=1, **fields)


SPACE = SnapshotBlock(space={"name": "default"}, memories=[stored("a")])
BAD_BLOCKS = {
    "no space": [SnapshotBlock(memories=[stored("a")])],
    "space twice": [SPACE, SPACE],
    "id twice": [SPACE, SnapshotBlock(memories=[stored("a")])],
    "vector size": [SPACE, SnapshotBlock(memories=[stored("b", vector=[1, 2, 3])])],
    "metadata": [SPACE, SnapshotBlock(memories=[stored("b", metadata_json="{")])],
    "no times": [SPACE, SnapshotBlock(memories=[Memory(id="b", content="x")])],
    "edge to nothing": [SPACE, SnapshotBlock(edges=[edge("a", "b")])],
    "version of nothing": [SPACE, SnapshotBlock(versions=[stored("b")])],
    "feedback on nothing": [
        SPACE,
        SnapshotBlock(feedback=[{"id": "b", "feedback": {"success": True}}]),
    ],
    "policy": [SnapshotBlock(space={"name": "default"}, policy={"merge_similarity": 0.1})],
    "bytes of no artifact": [SPACE, SnapshotBlock(chunk=b"x")],
    "artifact's checksum": [
        SPACE,
        SnapshotBlock(artifact={"key": "k", "size": 1, "sha256": "0" * 64}, chunk=b"x"),
    ],
    "unpacked size": [SPACE, SnapshotBlock(memories=[stored("b", content="x" * 2**25)])],
}


@pytest.mark.parametrize("case", BAD_BLOCKS)
def test_a_snapshot_with_a_right_checksum_is_still_checked(api, server, case):
    file = io.BytesIO()
    snapshot_file.write(file, BAD_BLOCKS[case])
    api.upsert(memory("mine"))
    with refused("INVALID_SNAPSHOT"):
        api.restore(file.getvalue(), replace=True)
    assert ids(api.list()) == ["mine"]
    left = [space.name for space in server.engine.store.spaces() if space.tenant == api.tenant]
    assert left == ["default"]


def test_a_restore_without_replace_keeps_empty_spaces_and_their_policies(api, other):
    other.upsert(memory("a"))
    api.create_space("empty", vector_size=3)
    api.set_policy("empty", prune_below=0.2)
    api.set_policy(prune_below=0.3)
    api.restore(other.save())
    assert [(s.name, s.vector_size, s.memory_count) for s in api.spaces()] == [
        ("default", 2, 1),
        ("empty", 3, 0),
    ]
    assert [api.policy(name).prune_below for name in ("", "empty")] == [0.3, 0.2]
    api.restore(other.save(), replace=True)
    assert (api.spaces(), api.policy()) == (other.spaces(), other.policy())


def test_a_restore_without_replace_overwrites_no_policy(api, other):
    other.set_policy(prune_below=0.1)
    api.create_space("default", vector_size=3)
    api.set_policy(prune_below=0.3)
    with api.unchanged(), refused("TENANT_NOT_EMPTY", "policy", code="FAILED_PRECONDITION"):
        api.restore(other.save())
    api.set_policy()
    api.restore(other.save())
    assert (api.spaces()[0].vector_size, api.policy()) == (3, other.policy())


def test_a_snapshot_names_no_successor_that_it_leaves_out(api, other):
    api.upsert(memory("old", superseded_by="expired"), memory("expired", expire_time=at(1)))
    other.restore(api.save())
    assert ids(other.search(vector=[1, 0])) == ["old"]
