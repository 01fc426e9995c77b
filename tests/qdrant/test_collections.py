"""Collections that are lost, restored from a backup, or another store's."""

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import KEYWORD, ids, memory
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant import backend
from support.indexing import arrivals, record, space, step

SCOPED = Filter(scopes=["/s"])
READS = {
    "vector": lambda api: ids(api.search(vector=[1, 0])),
    "keyword": lambda api: ids(api.search("text", mode=KEYWORD)),
    "list": lambda api: ids(api.list(SCOPED)),
    "count": lambda api: api.count(SCOPED),
}


def write(api, *names):
    """Returns once they are indexed."""
    api.upsert(*(memory(name, scope="/s") for name in names))
    api.count(SCOPED)


def test_a_lost_collection_is_rebuilt_while_the_server_runs(url, serve, admin):
    index, api, _ = serve(url)
    write(api, "a", "b")
    admin(index).lose()
    assert READS["vector"](api) == ["a", "b"]


def test_no_read_trusts_a_collection_restored_from_a_backup(url, serve, admin):
    index, api, _ = serve(url)
    write(api, "a", "gone")
    backup = admin(index).backup()
    api.delete("gone")
    write(api, "b", "c")
    for name, read in READS.items():
        right = read(api)
        admin(index).restore(backup)
        assert read(api) == right, name
    assert api.count(SCOPED) == 3


def test_a_write_does_not_hide_a_restore(url, serve, admin):
    index, api, _ = serve(url)
    write(api, "a")
    backup = admin(index).backup()
    write(api, "b")
    admin(index).restore(backup)
    write(api, "c")
    assert READS["vector"](api) == ["a", "b", "c"]


def test_a_restore_in_the_middle_of_a_step_is_noticed(index, admin):
    step(index, 1, [record(0)])
    backup = admin(index).backup()
    index.apply(space(2), 2, [record(1)], [])
    admin(index).restore(backup)
    with pytest.raises(Unavailable):
        index.advance(space(2), 2)
    assert index.position(space(2)) == 1


def test_another_stores_collection_is_never_used(url, serve, admin):
    (index, api, _), (foreign_index, foreign, _) = serve(url), serve(url)
    write(api, "ours")
    write(foreign, "theirs", "too")
    assert (api.count(SCOPED), foreign.count(SCOPED)) == (1, 2)
    admin(index).restore(admin(foreign_index).backup())
    assert (api.count(SCOPED), READS["vector"](api)) == (1, ["ours"])


def test_points_are_readable_until_their_memory_is_deleted(url, serve, admin):
    index, api, _ = serve(url)
    api.upsert(memory("name", "a secret", scope="/s", tags=["t"], metadata={"n": 1}))
    assert api.count(SCOPED) == 1
    (point,) = (point for point in admin(index).backup() if "memory" in point.payload)
    assert (point.payload["tenant"], point.payload["memory"]["content"]) == ("tenant", "a secret")
    api.delete("name")
    assert api.count(SCOPED) == 0
    (left,) = (each for each in admin(index).backup() if each.id == point.id)
    assert (set(left.payload), left.vector or {}) == ({"partition", "space_number", "as_of"}, {})


def test_tenants_share_a_collection_for_each_vector_size(url, serve):
    index, api, _ = serve(url)
    for tenant in ("one", "two", "three"):
        api.options["metadata"] = [("x-tenant-id", tenant)]
        write(api, tenant)
        assert READS["vector"](api) == [tenant]
    assert index.backend.sizes() == [2]


def test_a_space_keeps_its_memories_when_it_gets_its_first_vector(url, serve):
    _, api, _ = serve(url)
    api.upsert(memory("words", vector=None, scope="/s"))
    assert READS["keyword"](api) == ["words"]
    write(api, "both")
    assert (READS["keyword"](api), READS["vector"](api)) == (["words", "both"], ["both"])


def test_one_shard_that_is_stale_or_lost_is_noticed(index, monkeypatch):
    prepare = index.backend.prepare
    monkeypatch.setattr(index.backend, "prepare", lambda *given: max(prepare(*given), 2))
    step(index, 1, [record(0)])
    markers = index.backend.scroll(2, backend.Filter(), ["position", "epoch"], 100)
    one = next(marker.id for marker in markers if marker.payload == {"position": 1})
    witness = backend.Filter([backend.HasId([one])])

    index.backend.amend(2, witness, {"position": 0})
    with pytest.raises(Unavailable):
        arrivals(index, 1)
    assert index.position(space(1)) == 0
    index.backend.delete(2, witness)
    assert index.position(space(1)) is None
