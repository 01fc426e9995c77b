"""Save and Restore."""

import hashlib
import io

import pytest

from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import KEYWORD, at, delete, ids, memory, put, refused, text, where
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
