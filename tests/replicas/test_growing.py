"""From one file to a cluster, with no change for callers."""

from memoryd.v1.memory_pb2 import Vector
from memoryd_conformance.api import KEYWORD, at, ids, memory, where
from support.operating import QDRANT_URL, serving

QDRANT = QDRANT_URL or "qdrant://:memory:"


def fill(api):
    api.upsert(
        *(
            memory(f"m{n}", f"word w{n % 7}", [1, n], {"n": n}, scope=f"/{n % 3}", thread="t")
            for n in range(60)
        )
    )
    long = memory("é\0", "北京", [1, 2, 3], extra_vectors=[Vector(values=[3, 2, 1])])
    api.upsert(long, memory("lasting", vector=None, expire_time=at(4e9)), space="other")
    api.delete("m5")


def answers(api):
    return (
        api.spaces(),
        api.export(),
        api.export("other"),
        ids(api.search(vector=[1, 0])),
        ids(api.search("w3", mode=KEYWORD)),
        api.count(where("metadata.n", gte=30)),
    )


def test_starting_with_another_index_builds_it_from_the_store(tmp_path):
    with serving(tmp_path) as (_, tenant):
        fill(tenant())
        expected = answers(tenant())
    # Each comes back to find that it has missed a change.
    for n, index in enumerate([QDRANT, "qdrant-edge", "embedded", QDRANT, "qdrant-edge"]):
        with serving(tmp_path, index=index) as (_, tenant):
            assert answers(tenant()) == expected
            tenant().commit({"delete_id": f"m{n}"}, {"put": memory(f"new{n}", "w3", [1, 0])})
            expected = answers(tenant())


def test_a_snapshot_from_sqlite_restores_on_postgresql_with_qdrant(tmp_path, postgres):
    with (
        serving(tmp_path / "old") as (_, old),
        serving(tmp_path / "new", store=postgres.new_database(), index=QDRANT) as (_, new),
    ):
        fill(old())
        assert new().restore(old().save()).memory_count == 61
        assert answers(new()) == answers(old())
