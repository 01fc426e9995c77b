"""Tenants' usage, and erasing one."""

import time

from memoryd_conformance.api import edge, ids, memory, refused


def _fill(api):
    """A row of every kind."""
    api.upsert(
        memory("a"),
        memory("b", tags=["x"]),
        memory("c", scope="/c", tags=["x", "y"]),
        request_id="first",
    )
    api.upsert(memory("a", "again"), memory("b", "again"))
    api.upsert(memory("d"), space="side")
    api.link(edge("a", "b"), edge("b", "c"))
    api.link(edge("a", "b", weight=0.5), edge("c", "a"))
    api.rate("a", note="good")
    api.touch("b")
    api.upload("attached", b"x" * 5000, memory_id="a")
    api.upload("free", b"y" * 3000)
    api.upload("free", b"y" * 2000)


def _stored(api):
    return api.tenants(page_size=1000)[api.tenant].stored_bytes


def test_tenants_are_listed_with_their_usage(api, other):
    _fill(api)
    other.upsert(memory("a"))
    listed = api.tenants(page_size=1)
    assert list(listed) == sorted(listed)
    ours, theirs = listed[api.tenant], listed[other.tenant]
    assert (ours.space_count, ours.memory_count, ours.revision) == (2, 4, api.revision())
    assert (theirs.space_count, theirs.memory_count) == (1, 1)
    assert 300 < theirs.stored_bytes < 500
    assert 10_000 < ours.stored_bytes < 13_000


def test_usage_returns_to_nothing_however_things_are_erased(api, other, server):
    _fill(api)
    other.restore(api.save())
    other.restore(api.save(), replace=True)
    store = server.engine.store
    store.trim(time.time_ns())
    # Only the revisions are missing from the copy's rows.
    assert _stored(other) == _stored(api) - 2 * 6
    before = _stored(api)
    while store.trim_versions(time.time_ns()):
        pass
    assert 0 < _stored(api) < before
    api.delete("a", "b")
    api.purge(everything=True)
    api.delete_artifacts("free")
    api.drop_space("side")
    other.drop_space("default")
    other.delete("d", space="side")
    assert _stored(api) > 0, "the log counts"
    store.trim(time.time_ns())
    assert (_stored(api), _stored(other)) == (0, 0)


def test_erasing_a_tenant_leaves_nothing_of_it_and_all_of_another(api, other, server):
    _fill(api)
    _fill(other)
    revision = api.revision()
    numbers = {space.number for space in server.engine.store.spaces() if space.tenant == api.tenant}
    with api.unchanged(), refused("INVALID_FIELD", "confirm_tenant"):
        api.erase_tenant(other.tenant)
    with other.unchanged():
        assert api.erase_tenant().deleted_count == 4
    assert api.tenant not in api.tenants()
    assert (api.list(), api.artifacts(), len(api.spaces())) == ([], [], 1)
    assert numbers.isdisjoint(space.number for space in server.engine.store.spaces())
    with server.engine.store.read(api.tenant) as reader:
        assert reader.stored_bytes() == 0
    # The receipt has gone, and the revisions go on.
    assert api.upsert(memory("new"), request_id="first").revision > revision
    assert ids(api.search(vector=[1, 0])) == ["new"]
