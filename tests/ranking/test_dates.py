from datetime import UTC, date
from math import inf
from zoneinfo import ZoneInfo

import pytest

from memoryd_server.analysis import dates


def day(text):
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


# A Wednesday, at noon.
NOW = day("2024-01-17") * dates.DAY + dates.DAY // 2


def periods(text, now=NOW):
    return [mention.period for mention in dates.find(text, now)]


@pytest.mark.parametrize(
    ("text", "first", "after"),
    [
        ("2023-05-08", "2023-05-08", "2023-05-09"),
        ("on 8 May, 2023", "2023-05-08", "2023-05-09"),
        ("May 8th 2023", "2023-05-08", "2023-05-09"),
        ("25/12/2023", "2023-12-25", "2023-12-26"),
        ("in Dec 2023", "2023-12-01", "2024-01-01"),
        ("during 2021", "2021-01-01", "2022-01-01"),
        ("yesterday", "2024-01-16", "2024-01-17"),
        ("TOMORROW", "2024-01-18", "2024-01-19"),
        ("last week", "2024-01-08", "2024-01-15"),
        ("last weekend", "2024-01-13", "2024-01-15"),
        ("last month", "2023-12-01", "2024-01-01"),
        ("next year", "2025-01-01", "2026-01-01"),
        ("last Wednesday", "2024-01-10", "2024-01-11"),
        ("next Friday", "2024-01-19", "2024-01-20"),
        ("last March", "2023-03-01", "2023-04-01"),
        ("three days ago", "2024-01-14", "2024-01-15"),
    ],
)
def test_a_period_is_read_against_the_time_of_writing(text, first, after):
    assert periods(f"we met {text}, I think") == [(day(first), day(after), False)]


def test_an_ambiguous_date_counts_both_ways():
    assert [each.first for each in periods("3/5/2024")] == [day("2024-03-05"), day("2024-05-03")]


def test_a_month_with_no_year_fits_any_year():
    assert [each.any_year for each in periods("in May, and on 29 February")] == [True, True]


@pytest.mark.parametrize(
    "text",
    [
        "you may march",
        "April said so",
        "31 February 2023",
        "99/99/2023",
        "port 2023",
        "and may I",
        "",
    ],
)
def test_what_only_looks_like_a_date_is_none(text):
    assert periods(text) == []


def test_a_period_beyond_the_calendar_is_none():
    assert periods("next year", day("9999-06-01") * dates.DAY) == []


def asked(text, zone=UTC):
    return [mention.period[:2] for mention in dates.asked(text, NOW, zone, 4)]


@pytest.mark.parametrize(
    ("text", "first", "after"),
    [
        ("in the last 3 days", day("2024-01-14") + 0.5, day("2024-01-18")),
        ("over the past week", day("2024-01-10") + 0.5, day("2024-01-18")),
        ("in the next two days", day("2024-01-17") + 0.5, day("2024-01-19") + 0.5),
        ("the day before yesterday", day("2024-01-15"), day("2024-01-16")),
        ("before June 2023", -inf, day("2023-06-01")),
        ("until June 2023", -inf, day("2023-07-01")),
        ("after 2021", day("2022-01-01"), inf),
        ("since Monday", day("2024-01-15"), inf),
        ("since March", day("2023-03-01"), inf),
        ("since 29 February", day("2020-02-29"), inf),
        ("between April and May", day("2023-04-01"), day("2023-06-01")),
        ("between March and May 2021", day("2021-03-01"), day("2021-06-01")),
        ("from 20 December to 3 January", day("2023-12-20"), day("2024-01-04")),
        ("from Monday to Friday", day("2024-01-08"), day("2024-01-13")),
    ],
)
def test_a_query_may_ask_about_a_span_or_an_open_range(text, first, after):
    assert asked(f"what happened {text}?") == [(first, after)]


def test_a_day_runs_from_midnight_to_midnight_where_it_is_asked():
    assert asked("today", ZoneInfo("Pacific/Auckland")) == [
        pytest.approx((day("2024-01-18") - 13 / 24, day("2024-01-19") - 13 / 24), abs=1e-6)
    ]
    ((first, after),) = asked("on 2023-10-29", ZoneInfo("Europe/Paris"))
    assert (after - first) * 24 == pytest.approx(25)


@pytest.mark.parametrize("today", ["0001-01-01", "9999-12-31"])
def test_ranges_at_the_ends_of_the_calendar_raise_nothing(today):
    text = "since March, before Monday, between May and June, the past 999 years"
    found = dates.asked(text, day(today) * dates.DAY, ZoneInfo("Asia/Tokyo"), 4)
    assert found
    assert all(mention.period.first < mention.period.after for mention in found)
