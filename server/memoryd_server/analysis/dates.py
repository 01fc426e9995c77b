"""Finds the periods that English text names or implies. Days are UTC, and count from 1970."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from memoryd_server.model.times import SECOND

DAY = 86_400 * SECOND

_EPOCH = date(1970, 1, 1)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
} | {"sept": 9}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBER_NAMES = "one two three four five six seven eight nine ten"
_COUNTS = {name: number for number, name in enumerate(_NUMBER_NAMES.split(), 1)}
_COUNTS |= {"a": 1, "an": 1, "couple": 2, "few": 3, "several": 4}
_UNIT_DAYS = {"day": 1, "weekend": 7, "week": 7, "month": 30.4, "year": 365}
_NEAR_DAYS = {"yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NEAR_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0}
_STEPS = {"last": -1, "past": -1, "this": 0, "on": 0, "next": 1}
_LEAP_YEAR = 2000

# Text with none of these words has no period, and need not be read.
CUES = (
    *_MONTHS,
    *_WEEKDAYS,
    *_UNIT_DAYS,
    *(phrase.split()[-1] for phrase in _NEAR_DAYS),
    *map(str, range(1900, 2100)),
)

_YEAR = r"(?:19|20)\d\d"
_PERIOD = re.compile(
    rf"""\b(?:
      (?P<iso>{_YEAR}[-/]\d\d?[-/]\d\d?)
    | (?P<numeric>\d\d?[./-]\d\d?[./-]{_YEAR})
    | (?:(?P<lead>in|of|during|since|early|late|mid|last|this|next)[ -])?
      (?:(?P<day_before>\d\d?)(?:st|nd|rd|th)?[ ](?:of[ ])?)?
      (?P<month>{"|".join(_MONTHS)})\b
      (?:\.?[ ](?P<day_after>\d\d?)(?:st|nd|rd|th)?\b)?
      (?:(?:,[ ]?|[ ]of[ ]|[ ])(?P<month_year>{_YEAR}))?
    | (?:in|of|during|since|early|late|spring|summer|autumn|fall|winter)[ ]
      (?P<year>{_YEAR})(?![-/]\d)
    | (?P<near>{"|".join(_NEAR_DAYS).replace(" ", "[ ]")})
    | (?P<step>{"|".join(_STEPS)})[ ](?P<unit>weekend|week|month|year|{"|".join(_WEEKDAYS)})
    | (?P<count>\d\d?|{"|".join(_COUNTS)})[ ](?:of[ ])?
      (?P<ago>{"|".join(_UNIT_DAYS)})s?[ ](?:ago|back)
    )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class Period(NamedTuple):
    first: float
    after: float
    # "in May" fits every May.
    any_year: bool = False


def find(text: str, now: int) -> Iterator[tuple[range, Period]]:
    """Each period of a text that was written at `now`, with the characters that name it."""
    for match in _PERIOD.finditer(text):
        parts = {name: value.lower() for name, value in match.groupdict().items() if value}
        # 31 February is no date.
        with suppress(ValueError, OverflowError):
            for period in _named(parts, now // DAY):
                yield range(*match.span()), period


def _named(parts: dict[str, str], today: int) -> Iterator[Period]:
    if "iso" in parts:
        yield _calendar(*map(int, re.split("[-/]", parts["iso"])))
    elif "numeric" in parts:
        # 3/5/2024 may be in March or in May. A period only raises scores, so both count.
        one, other, year = map(int, re.split("[./-]", parts["numeric"]))
        for month, day in dict.fromkeys([(one, other), (other, one)]):
            if month <= 12:
                yield _calendar(year, month, day)
    elif "month" in parts:
        yield from _month(parts, today)
    elif "year" in parts:
        yield _calendar(int(parts["year"]))
    elif "near" in parts:
        day = today + _NEAR_DAYS[parts["near"]]
        yield Period(day, day + 1)
    elif "ago" in parts:
        size = _UNIT_DAYS[parts["ago"]]
        middle = today + 0.5 - size * (_COUNTS.get(parts["count"]) or int(parts["count"]))
        yield Period(middle - size / 2, middle + size / 2)
    else:
        yield _relative(parts["step"], parts["unit"], today)


def _month(parts: dict[str, str], today: int) -> Iterator[Period]:
    month, lead = _MONTHS[parts["month"]], parts.get("lead")
    day = int(parts.get("day_before") or parts.get("day_after") or 0)
    if "month_year" in parts:
        yield _calendar(int(parts["month_year"]), month, day)
    elif lead in ("last", "next"):
        now = _EPOCH + timedelta(today)
        years = (month <= now.month) if lead == "next" else -(month >= now.month)
        yield _calendar(now.year + years, month, day)
    # Alone, "may", "march" and "April" are other words too.
    elif day or lead:
        yield _calendar(_LEAP_YEAR, month, day)._replace(any_year=True)


def _relative(word: str, unit: str, today: int) -> Period:
    step, now = _STEPS[word], _EPOCH + timedelta(today)
    if unit == "year":
        return _calendar(now.year + step)
    if unit == "month":
        year, month = divmod(now.year * 12 + now.month - 1 + step, 12)
        return _calendar(year, month + 1)
    if unit in _UNIT_DAYS:
        monday = today - now.weekday() + 7 * step
        return Period(monday + 5 * (unit == "weekend"), monday + 7)
    ahead = (_WEEKDAYS.index(unit) - now.weekday()) % 7
    day = today + (ahead if word == "this" else (ahead or 7) if step > 0 else ahead - 7)
    return Period(day, day + 1)


def _calendar(year: int, month: int = 0, day: int = 0) -> Period:
    first = date(year, month or 1, day or 1)
    if day:
        after = first + timedelta(1)
    else:
        after = date(year + month // 12, month % 12 + 1, 1) if month else date(year + 1, 1, 1)
    return Period((first - _EPOCH).days, (after - _EPOCH).days)
