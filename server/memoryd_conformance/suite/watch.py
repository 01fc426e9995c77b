"""Watch."""

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    at,
    delete,
    edge,
    forget,
    link,
    memory,
    patch,
    put,
    refused,
    supersede,
    where,
)
from memoryd_conformance.threads import meanwhile
from memoryd_conformance.watching import told
from memoryd_server import limits


def test_a_watch_tells_each_change_from_now_on(api):
    api.upsert(memory("before"))
    with api.watch() as watch:
        assert (list(watch.first.events), bool(watch.first.token)) == ([], True)
        api.commit(put(memory("a")), link("a", "before"), put(memory("b")))
        parts = watch.parts()
        *memories, last = map(told, parts[0].events)
        assert (sorted(memories), last) == (["put a", "put b"], "linked a before")
        assert (parts[0].revision, parts[0].time) == (2, api.get("a")[0].update_time)

        api.unlink(edge("a", "before"))
        api.commit(forget("a"))
        api.commit(supersede("b", memory("c")))
        assert watch.story(api.revision()) == [
            ["unlinked a before"],
            ["put a"],
            ["linked c b", "put b", "put c"],
        ]
        assert watch.story(api.delete("before").revision) == [["deleted before"]]


def test_touches_feedback_and_other_spaces_are_not_changes(api):
    api.upsert(memory("a"), memory("b"))
    api.link(edge("a", "b"))
    with api.watch() as watch:
        api.touch("a")
        api.rate("a")
        api.upsert(memory("a"), space="side")
        assert watch.story(api.unlink(edge("a", "b")).revision) == [["unlinked a b"]]


def test_a_watch_may_start_before_the_first_write(api):
    with api.watch() as watch:
        assert watch.story(api.upsert(memory("a")).revision) == [["put a"]]
    with api.watch(token=watch.first.token) as again:
        assert again.story(1) == [["put a"]]
    with refused("SPACE_NOT_FOUND", code="NOT_FOUND"):
        api.watch(space="unknown")


def test_a_late_watcher_sees_each_memory_as_its_revision_left_it(api):
    with api.watch() as start:
        api.upsert(memory("a", "one"), memory("erased", "hush"))
    api.commit(patch("a", content="two", vector=[0, 1]))
    api.commit(patch("a", content="three"), delete("erased"))
    first, second, third = reversed(api.versions("a", with_vectors=True))

    with api.watch(token=start.token, with_vectors=True) as watch:
        events = watch.through(3)
    assert [[event.put for event in events[n]] for n in (1, 2)] == [[first], [second]]
    assert sorted(map(told, events[3])) == ["deleted erased", "put a"]
    assert third in [event.put for event in events[3]]
    with api.watch(token=start.token) as watch:
        assert not watch.parts()[0].events[0].put.vector


def test_a_filtered_watch_tells_what_enters_changes_and_leaves(api):
    wanted = Filter(scopes=["/ops"], where=where("tags", eq="t").where)
    inside = {"scope": "/ops/db", "tags": ["t"]}
    api.upsert(*(memory(id, **inside) for id in "abc"), memory("untagged", scope="/ops"))
    with api.watch(wanted) as watch:
        api.upsert(memory("outside", scope="/opsec", tags=["t"]), memory("d", scope="/ops"))
        api.commit(patch("d", tags=["t"]), patch("outside", content="changed"))
        api.link(edge("a", "d"), edge("a", "outside"))
        api.commit(patch("b", tags=[]), patch("c", scope="/away"))
        api.commit(patch("b", content="changed outside"))
        assert watch.story(api.upsert(memory("e", **inside)).revision) == [
            ["put d"],
            ["linked a d"],
            ["left b", "left c"],
            ["put e"],
        ]
        erased = api.delete("a", "outside", "untagged").revision
        assert watch.story(erased) == [["deleted a", "deleted untagged"]]


def test_purges_and_expiry_reach_a_watcher_as_deletions(api):
    api.upsert(memory("purged", scope="/p"), memory("expiring"))
    with api.watch() as watch:
        assert watch.story(api.purge(Filter(scopes=["/p"])).revision) == [["deleted purged"]]
        api.commit(patch("expiring", expire_time=at(1)))
        while (story := [told(event) for event in watch.parts()[0].events]) != ["deleted expiring"]:
            assert story == ["put expiring"]


def test_a_revision_too_large_for_one_message_comes_whole(api):
    with api.watch() as watch:
        api.upsert(*(memory(str(n), "x" * 1_000_000) for n in range(9)))
        parts = watch.parts()
    assert [part.more for part in parts] == [True] * (len(parts) - 1) + [False]
    assert sorted(event.put.id for part in parts for event in part.events) == list("012345678")


def test_a_watch_resumed_again_and_again_has_no_gaps_beside_concurrent_writers(api):
    def write(worker):
        return lambda n: api.upsert(memory(f"{worker}-{n}-a"), memory(f"{worker}-{n}-b"))

    with api.watch() as watch:
        seen = {}
    with meanwhile(*map(write, range(3))):
        for _ in range(10):
            with api.watch(token=watch.token) as watch:
                seen |= watch.through(len(seen) + 3)
    with api.watch(token=watch.token) as watch:
        seen |= watch.through(api.upsert(memory("end-a"), memory("end-b")).revision)
    assert list(seen) == list(range(1, api.revision() + 1))
    replayed = [(event.put.id, n) for n, events in seen.items() for event in events]
    assert sorted(replayed) == sorted((each.id, each.revision) for each in api.list(page_size=9999))


def test_a_snapshots_token_follows_any_space_from_just_after_it(api):
    api.upsert(memory("saved", tags=["t"]))
    api.upsert(memory("saved"), space="side")
    _, token = api.save_with_token()
    api.upsert(memory("a", tags=["t"]), memory("b"))
    api.upsert(memory("c"), space="side")
    api.upsert(memory("d"), space="later")
    for fields, revision, story in (
        ({"filter": where("tags", eq="t")}, 3, "put a"),
        ({"space": "side"}, 4, "put c"),
        ({"space": "later"}, 5, "put d"),
    ):
        with api.watch(token=token, **fields) as watch:
            assert watch.story(revision) == [[story]]


def test_a_watch_resumes_after_a_crash(backend, process):
    if not backend.durable:
        pytest.skip("this store does not outlive its process")
    server, api = process
    api.upsert(memory("a"))
    with api.watch() as watch:
        api.upsert(memory("b"))
    server.kill()
    server.start()
    with api.watch(token=watch.token) as watch:
        assert watch.story(api.delete("a").revision) == [["put b"], ["deleted a"]]


def test_a_token_serves_only_its_own_tenant_space_and_filter(api, other):
    for each in (api, other):
        each.upsert(memory("a"))
        each.upsert(memory("a"), space="side")
    with api.watch() as watch:
        token = watch.token
    flipped = token[:5] + ("A" if token[5] != "A" else "B") + token[6:]
    for attempt in (
        lambda: other.watch(token=token),
        lambda: other.watch(token=api.save_with_token()[1]),
        lambda: api.watch(token=token, space="side"),
        lambda: api.watch(where("tags", eq="t"), token=token),
        lambda: api.watch(token=token[:-4]),
        lambda: api.watch(token=flipped),
        lambda: api.watch(token="é"),
    ):
        with refused("INVALID_WATCH_TOKEN"):
            attempt()


def test_a_position_that_the_log_has_dropped_is_out_of_range(api, server):
    api.upsert(memory("a"))
    with api.watch() as early:
        api.upsert(memory("b"))
    with api.watch() as late:
        server.engine.store.trim(api.get("b")[0].update_time.ToNanoseconds() + 1)
    with refused("NO_LONGER_KEPT", code="OUT_OF_RANGE"), api.watch(token=early.token) as watch:
        watch.parts()
    with api.watch(token=late.token) as watch:
        assert watch.story(api.upsert(memory("c")).revision) == [["put c"]]


@pytest.mark.parametrize("ending", ["drop", "restore"])
def test_a_watch_does_not_outlast_its_space(api, ending):
    api.upsert(memory("a"))
    saved, saved_token = api.save_with_token()
    with api.watch() as watch:
        if ending == "drop":
            api.drop_space("default")
        else:
            api.restore(saved, replace=True)
        api.upsert(memory("b"))
        with refused("NO_LONGER_KEPT", code="OUT_OF_RANGE"):
            watch.parts()
    for token in (watch.first.token, saved_token):
        with refused("NO_LONGER_KEPT", code="OUT_OF_RANGE"), api.watch(token=token) as watch:
            watch.parts()


def test_a_watcher_that_does_not_read_holds_up_nobody_and_misses_nothing(api):
    """The changes are more than the transport buffers."""
    with api.watch() as slow, api.watch() as prompt:
        for n in range(1, 25):
            api.upsert(memory(str(n), "", metadata={"filler": ["x" * 1_000_000]}))
            assert prompt.story(n) == [[f"put {n}"]]
        assert slow.story(24) == [[f"put {n}"] for n in range(1, 25)]


def test_open_watches_leave_room_for_other_calls(process):
    server, api = process
    watches = [api.watch() for _ in range(limits.WATCHES)]
    try:
        with refused("TOO_MANY_STREAMS", "watches", code="RESOURCE_EXHAUSTED"):
            api.watch()
        api.upsert(memory("a"))
        assert [watch.story(1) for watch in watches] == [[["put a"]]] * len(watches)
    finally:
        for watch in watches:
            watch.responses.cancel()
    server.wait_for(lambda events: sum(e.get("method") == "Watch" for e in events) > len(watches))
    with api.watch() as watch:
        assert watch.first.revision == 1
