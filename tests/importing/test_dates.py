from zoneinfo import ZoneInfo

import pytest


def rows(*times):
    return [{"content": "x", "created_at": time} for time in times]


@pytest.mark.parametrize(
    "time",
    [
        "2025-03-14 09:30",
        "2025/03/14 09:30:00",
        "14/03/2025 09:30",
        "3/14/25 9:30 AM",
        "March 14, 2025 09:30 UTC",
        "Fri, 14 Mar 2025 15:00:00 +0530",
        "Fri Mar 14 2025 10:30:00 GMT+0100 (Central European Standard Time)",
        "20250314T093000Z",
        1741944600,
        "1741944600000",
        1741944600.0,
    ],
)
def test_other_spellings_give_the_same_time(read, time):
    assert read(rows(time)).column("create_time") == ["2025-03-14T09:30:00Z"]


@pytest.mark.parametrize("time", ["2025-03-04", "2025/03/04 00:00", "4 March 2025", "20250304"])
def test_a_date_that_reads_one_way_is_not_turned_by_day_first(read, time):
    assert read(rows(time), day_first=True).column("create_time") == ["2025-03-04T00:00:00Z"]


def test_where_day_and_month_cannot_be_told_apart_an_option_settles_it(read):
    assert "--day-first or --month-first" in read(rows("01/02/2024")).problems[1]
    for day_first, time in [(True, "2024-02-01T00:00:00Z"), (False, "2024-01-02T00:00:00Z")]:
        assert read(rows("01/02/2024"), day_first=day_first).column("create_time") == [time]


def test_a_later_row_can_show_that_the_day_comes_first(read):
    times = read(rows("01/02/2024", "03/02/2024", "25/02/2024")).column("create_time")
    assert [time[:10] for time in times] == ["2024-02-01", "2024-02-03", "2024-02-25"]


def test_a_time_without_a_zone_is_in_the_stated_one(read):
    times = rows("2025-07-01T12:00:00", "1 Jan 2025 12:00 EST", "2025-07-01T12:00:00Z")
    assert read(times, timezone=ZoneInfo("America/New_York")).column("create_time") == [
        "2025-07-01T16:00:00Z",
        "2025-01-01T17:00:00Z",
        "2025-07-01T12:00:00Z",
    ]


@pytest.mark.parametrize(
    "time", ["09:30", "March 2025", "soon", 45730.4, 2025, "1 Jan 2025 12:00 CST", True, "9" * 999]
)
def test_a_time_is_never_guessed(read, time):
    result = read(rows(time))
    assert (result.memories, result.problems[1].startswith("created_at")) == ([], True)


def test_rows_that_have_expired_already_do_not_vanish_unremarked(read):
    assert "has passed" in read([{"content": "x", "expires_at": "2001-01-01"}]).notes
