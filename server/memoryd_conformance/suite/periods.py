"""Dates in a query bring candidates of their own, in the caller's zone."""

from datetime import UTC, datetime, timedelta

import pytest

from memoryd import Field
from memoryd_conformance.api import at, ids, refused, text

# A Wednesday.
_NOON = datetime(2026, 7, 15, 12, tzinfo=UTC)
_DOINGS = (
    "Went swimming at the lido",
    "What a day, I did a lot",
    "Fixed the bicycle",
    "Read a novel in the garden",
    "Cooked a curry for friends",
    "Did the shopping and the laundry",
    "Called my grandmother",
)


def _time(days_ago, hours=0):
    return at((_NOON - timedelta(days_ago, hours=-hours)).timestamp())


def test_time_alone_finds_the_entries_of_a_day_a_span_or_an_open_range(api):
    api.upsert(*(text(str(n), _DOINGS[n % 7], create_time=_time(n)) for n in range(200)))

    def days_ago(when, count):
        hits = api.search(f"What did I do {when}?", time=_time(0, 6), min_relevance=0.2)
        return sorted(map(int, ids(hits)[:count]))

    assert days_ago("yesterday", 1) == [1]
    assert days_ago("on 3 March 2026", 1) == [134]
    assert days_ago("in the last 3 days", 3) == [0, 1, 2]
    assert days_ago("since Monday", 3) == [0, 1, 2]
    assert days_ago("between 1 May and 4 May", 4) == [72, 73, 74, 75]
    assert [45 <= day < 200 for day in days_ago("before June 2026", 10)] == [True] * 10
    assert [day <= 14 for day in days_ago("after June", 10)] == [True] * 10
    assert ids(api.search("What happened yesterday?", time=_time(0), min_relevance=0.8)) == ["1"]
    assert ids(api.search("bicycle repairs last week", time=_time(0)))[0] == "9"


@pytest.mark.parametrize("zone", ["-07:00", "America/Los_Angeles"])
def test_yesterday_is_the_callers(api, zone):
    meals = ("ramen", "a salad", "tacos", "soup")
    lunches = (
        text(str(n), f"Had {m} for lunch", create_time=_time(n, 7)) for n, m in enumerate(meals)
    )
    api.upsert(*lunches)
    evening = _time(0, 14)
    assert ids(api.search("lunch yesterday?", time=evening, time_zone=zone))[0] == "1"
    assert ids(api.search("lunch yesterday?", time=evening))[0] == "0"


@pytest.mark.parametrize("zone", ["Mars/Olympus", "+25:00", "../../etc/passwd", "America", "7"])
def test_an_unknown_zone_is_refused(api, zone):
    with refused("INVALID_FIELD", "time_zone"):
        api.search("tea", time_zone=zone)


def test_a_filter_takes_a_date_as_its_whole_day(api):
    api.upsert(text("a", "tea", create_time=at(datetime(2026, 4, 30, 14, tzinfo=UTC).timestamp())))
    created, day = Field("create_time"), "2026-04-30"
    tests = created <= day, created == day, created >= day, created > day, created < day
    assert [api.count(test.message) for test in (*tests, created != day)] == [1, 1, 1, 0, 0, 0]
