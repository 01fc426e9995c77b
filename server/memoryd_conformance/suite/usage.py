"""Touches, feedback, sliding expiry and the orders of a listing."""

import math
import time

import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import KEYWORD, at, edge, ids, memory, patch, refused, towards, where
from memoryd_conformance.past import DAY, days
from memoryd_conformance.threads import meanwhile, together

BY_IMPORTANCE, BY_ACCESS = pb.LIST_ORDER_IMPORTANCE, pb.LIST_ORDER_ACCESS_TIME


def usage_of(api, id):
    return api.get(id)[0].usage


def test_a_touch_is_counted_and_a_read_is_not(api):
    api.upsert(memory("a"), memory("b"), memory("expired", expire_time=at(1)))
    (before,) = api.get("a")
    api.search(vector=[1, 0])
    earliest = time.time_ns()
    assert api.touch("a", "unknown", "expired", "a", request_id="r") == 1
    assert api.touch("a", "unknown", "expired", "a", request_id="r") == 1
    assert api.touch("a") == 1
    a, b = api.get("a", "b")
    assert (a.usage.access_count, b.usage.access_count) == (2, 0)
    assert earliest < a.usage.access_time.ToNanoseconds() < time.time_ns()
    assert not b.usage.HasField("access_time")
    assert (a.version, a.update_time) == (1, before.update_time)


def test_a_touch_or_feedback_fails_no_writers_precondition(api):
    api.upsert(memory("a"))
    (read,) = api.get("a")
    api.touch("a")
    api.rate("a")
    api.commit(patch("a", expected_revision=read.revision, content="new"))
    assert api.get("a")[0].content == "new"


def test_a_write_sets_usage_only_for_a_new_memory(api):
    imported = {"access_count": 7, "access_time": at(5)}
    api.upsert(memory("a", usage=imported))
    api.upsert(memory("a", "replaced", usage={"access_count": 99}))
    api.upsert(memory("a", "again"))
    assert usage_of(api, "a") == memory(usage=imported).usage


def test_feedback_is_kept_as_given_newest_first(api):
    api.upsert(memory("a"))
    ann = api.as_user("ann")
    ann.rate("a", note="it helped")
    ann.rate("a", False, rater="judge")
    assert ann.rate("a", score=0.25, request_id="r") == ann.rate("a", score=0.25, request_id="r")
    given = api.feedback("a", page_size=2)
    assert [(f.success, f.rater, f.note) for f in given] == [
        (True, "ann", ""),
        (False, "judge", ""),
        (True, "ann", "it helped"),
    ]
    assert given[0].score == 0.25
    assert given[0].time.ToNanoseconds() > given[2].time.ToNanoseconds() > 0
    usage = usage_of(api, "a")
    assert (usage.success_count, usage.failure_count, usage.score_sum) == (2, 1, 1.25)


def test_quality_starts_at_three_outcomes_and_grows_until_ten(api):
    api.upsert(memory("a"))
    qualities = [api.rate("a", score=0.5).usage.quality for _ in range(12)]
    assert qualities == pytest.approx([0, 0, *(n / 20 for n in range(3, 11)), 0.5, 0.5])


def test_feedback_credits_each_memory_that_it_is_part_of(api):
    api.upsert(*map(memory, ("part", "p1", "p2", "child", "related")))
    api.link(
        edge("part", "p1", "part_of"),
        edge("part", "p2", "part_of"),
        edge("child", "part", "part_of"),
        edge("part", "related"),
    )
    assert sorted(api.rate("part", False, score=0.25).credited_ids) == ["p1", "p2"]
    credited = {m.id: m.usage.score_sum for m in api.list() if m.usage.failure_count == 1}
    assert credited == {"part": 0.25, "p1": 0.25, "p2": 0.25}
    assert api.feedback("p1") == []


def test_concurrent_feedback_and_touches_are_never_lost(api):
    api.upsert(memory("a"), memory("parent"))
    api.link(edge("a", "parent", "part_of"))

    def use(worker):
        for _ in range(10):
            api.rate("a", bool(worker % 2))
            api.touch("a")

    with meanwhile(lambda n: api.upsert(memory("a", str(n)))):
        together(use, range(6))
    own, parents = usage_of(api, "a"), usage_of(api, "parent")
    assert (own.success_count, own.failure_count, own.access_count) == (30, 30, 60)
    assert (parents.success_count, parents.failure_count, len(api.feedback("a"))) == (30, 30, 60)


def test_good_feedback_lifts_a_memory_in_search_but_not_past_a_clear_match(api):
    alike = "plain", "failed", "twice", "useful", "proven"
    api.upsert(*(memory(id, "a fix", towards(30)) for id in alike))
    api.upsert(*(memory(id, "other", towards(90)) for id in ("unrelated", "popular")))
    by_vector = [(hit.memory.id, hit.score) for hit in api.search(vector=[1, 0])]
    for id, count in {"failed": 5, "twice": 2, "useful": 4, "proven": 10, "popular": 10}.items():
        for _ in range(count):
            api.rate(id, id != "failed")
    hits = api.search("fix", vector=[1, 0], explain=True)
    assert ids(hits) == ["proven", "useful", "plain", "twice", "failed", "popular", "unrelated"]
    assert ids(api.search("fix", mode=KEYWORD)) == ids(hits)[:5]
    assert sum(hits[0].shares.values()) == pytest.approx(hits[0].score)
    assert [(hit.memory.id, hit.score) for hit in api.search(vector=[1, 0])] == by_vector


def test_bad_feedback_changes_nothing(api):
    api.upsert(memory("a"))
    with api.unchanged():
        for call in (api.rate, api.feedback):
            with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
                call("unknown")
        with refused("INVALID_FIELD", "success"):
            api.rate("a", None)
        for score in (-0.1, 1.1, math.nan):
            with refused("INVALID_FIELD", "score"):
                api.rate("a", score=score)


def test_expiry_with_a_ttl_slides_with_each_touch_and_write(api):
    def slides(action):
        earliest = time.time_ns()
        action()
        expiry = api.get("a")[0].expire_time.ToNanoseconds()
        return earliest <= expiry - DAY * 10**9 <= time.time_ns()

    assert slides(lambda: api.upsert(memory("a", ttl=days(1))))
    assert slides(lambda: api.touch("a"))
    assert slides(lambda: api.commit(patch("a", content="new")))
    assert slides(lambda: api.upsert(memory("a", ttl=days(1), expire_time=at(5e9))))
    assert not slides(lambda: api.search(vector=[1, 0]))


def test_a_touch_moves_only_a_sliding_expiry_and_search_follows(api):
    soon = at(time.time() + 3600)
    api.upsert(memory("sliding", ttl=days(1), expire_time=soon), memory("fixed", expire_time=soon))
    assert [each.expire_time for each in api.list()] == [soon, soon]
    later = where("expire_time", gt=soon)
    assert api.search(vector=[1, 0], filter=later) == []
    api.touch("sliding", "fixed")
    assert ids(api.search(vector=[1, 0], filter=later)) == ids(api.list(later)) == ["sliding"]


@pytest.mark.parametrize("seconds", [0, -1, 2**62])
def test_a_ttl_that_leads_to_no_future_time_is_refused(api, seconds):
    with api.unchanged(), refused("INVALID_FIELD", "ttl"):
        api.upsert(memory(ttl={"seconds": seconds}))


@pytest.mark.parametrize("filter", [None, where("tags", eq="t")], ids=["all", "filtered"])
@pytest.mark.parametrize("page_size", [1, 2, 100])
def test_a_listing_goes_by_importance_or_by_last_access(api, filter, page_size):
    api.upsert(
        memory("tied-early", tags=["t"]),
        memory("identity", tags=["t"], kind="identity"),
        memory("nothing", tags=["t"], importance=0),
        memory("event", tags=["t"], kind="event"),
        memory("tied-late", tags=["t"], create_time=at(1)),
        memory("expired", tags=["t"], expire_time=at(1)),
    )
    if filter:
        api.upsert(memory("untagged", importance=0.45))
    api.touch("event", "tied-early")
    api.touch("nothing")

    def listed(order):
        return " ".join(ids(api.list(filter, order=order, page_size=page_size)))

    assert listed(BY_IMPORTANCE) == "identity tied-late tied-early event nothing"
    assert listed(BY_ACCESS) == "nothing event tied-early tied-late identity"


def test_a_page_token_keeps_to_its_order(api):
    api.upsert(memory(), memory())
    token = api.page(order=BY_IMPORTANCE, page_size=1).next_page_token
    for order in (BY_ACCESS, pb.LIST_ORDER_UNSPECIFIED):
        with refused("INVALID_PAGE_TOKEN"):
            api.page(order=order, page_token=token)
    with refused("INVALID_FIELD", "order"):
        api.page(order=9)
