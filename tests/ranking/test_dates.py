from datetime import date

import pytest

from memoryd_server.analysis import dates


def day(text):
    return (date.fromisoformat(text) - date(1970, 1, 1)).days


# A Wednesday, at noon.
NOW = day("2024-01-17") * dates.DAY + dates.DAY // 2


def periods(text, now=NOW):
    return [period for _, period in dates.find(text, now)]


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
    "text", ["you may march", "April said so", "31 February 2023", "99/99/2023", "port 2023", ""]
)
def test_what_only_looks_like_a_date_is_none(text):
    assert periods(text) == []


def test_a_period_beyond_the_calendar_is_none():
    assert periods("next year", day("9999-06-01") * dates.DAY) == []
