"""A tenant's disk follows its live data and its quota."""

import json
import random
import time

import pytest

from history.sizes import assert_weighed
from memoryd_conformance.api import memory, outcome, patch, refused, revert
from memoryd_server.limits import KIB, MIB


def over_quota():
    return refused("QUOTA_EXCEEDED", "receipts", code="RESOURCE_EXHAUSTED")


def stored(tenant):
    return tenant.engine.store.totals().stored_bytes


def text(size, seed=0):
    return random.Random(seed).randbytes(size // 2).hex()


def test_writes_that_change_nothing_fill_the_quota_with_their_receipts(replica):
    memories = [memory(f"{n:0200}") for n in range(500)]
    with replica(tenant_quota_mib=1) as tenant:
        api = tenant()
        with over_quota():
            [api.upsert(*memories, request_id=str(n)) for n in range(20)]
        assert MIB < stored(tenant) < 1.2 * MIB
        # A retry is still answered, and erasing still works.
        assert len(api.upsert(*memories, request_id="0").ids) == 500
        assert api.delete(memories[0].id, request_id="delete").deleted_count == 1
        assert_weighed(tenant.engine.store)
        tenant.engine.store.trim(time.time_ns())
        assert_weighed(tenant.engine.store)
        api.upsert(*memories, request_id="later")


def test_touches_and_empty_deletes_stop_at_twice_the_quota(replica):
    names = [str(n) for n in range(2000)]
    with replica(tenant_quota_mib=1) as tenant:
        api = tenant()
        api.upsert(*map(memory, names))
        for _ in range(200):
            if outcome(lambda: api.touch(*names)) != len(names):
                break
        assert 1.9 * MIB < stored(tenant) < 2.1 * MIB
        with over_quota():
            [api.delete("absent", request_id=f"{n:01000}") for n in range(100)]
        assert api.delete("0", request_id="real").deleted_count == 1
        api.drop_space("default", request_id="drop")
        api.upsert(memory())


@pytest.mark.parametrize("bulk", ["content", "metadata", "vector"])
def test_versions_share_what_did_not_change(replica, bulk):
    large = text(200 * KIB)
    content = large if bulk == "content" else "short"
    vector = list(range(1, 16_000)) if bulk == "vector" else [1, 0]

    def metadata(n):
        return {"n": n, "rest": large if bulk == "metadata" else ""}

    with replica() as tenant:
        api, copy = tenant(), tenant("copy")
        api.upsert(memory("a", content, vector, metadata(100)))
        for n in range(101, 130):
            api.commit(patch("a", metadata_json=json.dumps(metadata(n))))
        size = stored(tenant)
        # Thirty copies would take 2 to 6 MiB.
        assert size < MIB
        versions = api.versions("a", with_vectors=True)[::-1]
        assert [(v.content, v.vector, json.loads(v.metadata_json)) for v in versions] == [
            (content, vector, metadata(n)) for n in range(100, 130)
        ]
        copy.restore(api.save())
        assert copy.everything() == api.everything()
        assert stored(tenant) < 2 * size
        for each in (api, copy):
            each.delete("a")
        tenant.engine.store.trim(time.time_ns())
        assert stored(tenant) == 0


def test_trimming_erases_the_text_that_no_later_version_has(replica, database):
    first, second = text(20 * KIB, 1), text(20 * KIB, 2)

    def held():
        pieces = b"".join(data for (data,) in database.run("SELECT data FROM pieces"))
        return [each[:100].encode() in pieces for each in (first, second)]

    with replica() as tenant:
        api, store = tenant(), tenant.engine.store
        for content in (first, second, second + "!"):
            api.upsert(memory("a", content))
        cut = time.time_ns()
        api.commit(revert("a", 2))
        assert held() == [True, True]
        assert store.trim_versions(cut) == 2
        assert held() == [False, True]
        assert [version.content for version in api.versions("a")] == [second, second + "!"]
        assert_weighed(store)
        store.trim_versions(time.time_ns())
        assert held() == [False, False]
