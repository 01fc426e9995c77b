from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from memoryd import InvalidArgumentError, Memory, Search
from memoryd.searches import encode_search
from memoryd_conformance.prose import minutes

NOW = datetime(2024, 5, 10, tzinfo=UTC)


def test_ranking_options_reach_the_server_and_hits_carry_shares_and_neighbours(client):
    client.upsert(
        Memory(text, id=str(n), thread="t", importance=1, create_time=NOW - timedelta(3 - n))
        for n, text in enumerate(["green tea", "hello", "green tea", "bye"])
    )
    new, old = client.search(
        "tea",
        time=NOW,
        recency_weight=1,
        recency_half_life=timedelta(days=1),
        importance_weight=1,
        diversity=1,
        neighbours=1,
        explain=True,
    )
    assert new.shares["recency"] == pytest.approx(new.shares["words"] / 2)
    assert set(old.shares) == {"words", "recency", "importance", "diversity"}
    assert [each.content for each in (*new.before, *new.after)] == ["hello", "bye"]
    (only,) = client.search("tea", max_characters=10)
    assert (only.shares, only.before, only.after) == (None, (), ())


@pytest.mark.parametrize(
    ("option", "value"),
    [("time", "soon"), ("recency_half_life", 30), ("max_characters", 0), ("diversity", "high")],
)
def test_a_bad_option_is_named(client, option, value):
    with pytest.raises(InvalidArgumentError, match=option):
        client.search("tea", **{option: value})


def test_a_hit_that_came_without_its_content_cannot_be_written_back(client):
    content = f"{minutes(30)}The needle is here. {minutes(30)}"
    client.add(content, id="long", metadata={"n": 1})
    (hit,) = client.search("needle", max_characters=700)
    assert (hit.content_omitted, hit.memory.content, hit.relevance > 0.9) == (True, "", True)
    assert hit.passage.text == content[hit.passage.start : hit.passage.end]
    with pytest.raises(InvalidArgumentError, match="without its content"):
        client.upsert([hit.memory])
    assert client.get("long").content == content


@pytest.mark.parametrize(
    ("options", "zone"),
    [
        ({"time": NOW.astimezone(ZoneInfo("Asia/Tokyo"))}, "Asia/Tokyo"),
        ({"time": "2024-05-10T19:00:00-07:00"}, "-0700"),
        ({"time": NOW, "time_zone": "+02:00"}, "+02:00"),
        ({"time": NOW}, ""),
    ],
)
def test_the_zone_is_that_of_the_time_unless_it_is_given(client, options, zone):
    assert encode_search(Search("tea", **options), "").time_zone == zone
    assert client.search("tea", **options) == []


@pytest.mark.parametrize("day", ["2026-04-30", date(2026, 4, 30)])
def test_a_date_in_a_filter_is_its_whole_day(client, day):
    times = "2026-04-29T23:59:59.999999999Z", "2026-04-30", "2026-04-30T23:59:59.999999999Z"
    client.upsert(Memory("tea", create_time=time) for time in (*times, "2026-05-01"))
    tests = {"lt": 1, "lte": 3, "eq": 2, "ne": 2, "gte": 3, "gt": 1}
    assert {test: client.count({"create_time": {test: day}}) for test in tests} == tests
    assert client.count({"create_time": {"one_of": [day, "2026-05-01T00:00:00Z"]}}) == 3
