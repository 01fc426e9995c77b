"""Finds the periods that English text names or implies, in days since 1970."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import islice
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
_NUMBER_NAMES = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {name: number for number, name in enumerate(_NUMBER_NAMES.split(), 1)}
_COUNTS |= {"a": 1, "an": 1, "couple": 2, "few": 3, "several": 4}
_UNIT_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "weekend": 7, "week": 7}
_UNIT_DAYS |= {"fortnight": 14, "month": 30.44, "year": 365.25}
_NEAR_DAYS = {"yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NEAR_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0}
_NEAR_DAYS |= {"day before yesterday": -2, "day after tomorrow": 2}
_STEPS = {"last": -1, "previous": -1, "this": 0, "on": 0, "next": 1}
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
_COUNT = rf"\d{{1,3}}|{'|'.join(_COUNTS)}"
_BOUND = r"before|prior[ ]to|until|till|up[ ]to|after|since|between|from|and|to|through"
_PERIOD = re.compile(
    rf"""\b(?:(?P<bound>{_BOUND})[ ](?:the[ ](?=day|\d))?)?(?:
      (?P<iso>{_YEAR}[-/]\d\d?[-/]\d\d?)
    | (?P<numeric>\d\d?[./-]\d\d?[./-]{_YEAR})
    | (?:(?P<lead>in|of|during|early|late|mid|last|this|next)[ -])?
      (?:(?P<day_before>\d\d?)(?:st|nd|rd|th)?[ ](?:of[ ])?)?
      (?P<month>{"|".join(_MONTHS)})\b
      (?:\.?[ ](?P<day_after>\d\d?)(?:st|nd|rd|th)?\b)?
      (?:(?:,[ ]?|[ ]of[ ]|[ ])(?P<month_year>{_YEAR}))?
    | (?(bound)|(?:in|of|during|early|late|spring|summer|autumn|fall|winter)[ ])
      (?P<year>{_YEAR})(?![-/]\d)
    | (?P<near>{"|".join(_NEAR_DAYS).replace(" ", "[ ]")})
    | (?P<span>past|the[ ](?:last|next|coming)|(?:last|previous|next)(?=[ ](?:{_COUNT})[ ]))[ ]
      (?:(?P<span_count>{_COUNT})[ ](?:of[ ])?)?(?P<span_unit>{"|".join(_UNIT_DAYS)})s?(?![ ]of)
    | (?:(?P<step>{"|".join(_STEPS)})[ ]|(?(bound)(?=\w+day)|(?!)))
      (?P<unit>weekend|week|month|year|{"|".join(_WEEKDAYS)})(?![ ]of)
    | (?P<count>{_COUNT})[ ](?:of[ ])?(?P<ago>{"|".join(_UNIT_DAYS)})s?[ ](?:ago|back)
    )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# These join two dates, and say nothing of one alone.
_OPENING, _CLOSING = ("between", "from"), ("and", "to", "through", "until", "till")
_OPEN_ENDED = ("before", "prior to", "until", "till", "up to", "after", "since")
_VERBS = ("and may", "and march", "to march", "to mar")


class Period(NamedTuple):
    """Either end may be infinite."""

    first: float
    after: float
    # "in May" fits every May.
    any_year: bool = False


class Mention(NamedTuple):
    characters: range
    period: Period
    # A text with the same words is about the same time. Not so for "yesterday" or "before May".
    literal: bool
    bound: str


def find(text: str, now: int) -> Iterator[Mention]:
    """Each date of a text that was written at `now`, by the same clock as `now`."""
    for match in _PERIOD.finditer(text):
        parts = {name: value.lower() for name, value in match.groupdict().items() if value}
        if match[0] in _VERBS:
            continue
        bound, weekday = parts.get("bound", ""), parts.get("unit") in _WEEKDAYS
        fixed = weekday or parts.keys().isdisjoint(("near", "span", "unit", "ago"))
        literal = fixed and bound not in _OPEN_ENDED
        # 31 February is no date.
        with suppress(ValueError, OverflowError):
            for period in _named(parts, now / DAY):
                yield Mention(range(*match.span()), period, literal, bound)


def asked(text: str, now: int, zone: tzinfo, most: int) -> list[Mention]:
    """The periods that a query asks about, in UTC: its dates, and the ranges that they bound."""
    local = now + round(_offset(zone, now / DAY, local=False) * DAY)
    mentions: list[Mention] = []
    for mention in islice(find(text, local), 2 * most):
        last = mentions[-1] if mentions else None
        adjacent = last and mention.characters.start - last.characters.stop == 1
        if last and adjacent and last.bound in _OPENING and mention.bound in _CLOSING:
            period = _joined(last.period, mention.period, local / DAY)
            characters = range(last.characters.start, mention.characters.stop)
            mentions[-1] = Mention(characters, period, last.literal and mention.literal, "")
        else:
            mentions.append(mention)
    return [
        each._replace(period=_in_utc(_bounded(each.period, each.bound, local / DAY), zone))
        for each in mentions[:most]
    ]


def _bounded(period: Period, bound: str, now: float) -> Period:
    if bound not in _OPEN_ENDED:
        return period
    first, after, _ = latest(period, now)
    if bound in ("since", "after"):
        return Period(first if bound == "since" else after, math.inf)
    return Period(-math.inf, first if bound in ("before", "prior to") else after)


def _joined(start: Period, end: Period, now: float) -> Period:
    if end.any_year:
        start = latest(start, now)
        end = latest(end, start.first + _UNIT_DAYS["year"] - 1)
    start = latest(start, end.first)
    # A weekday is the last one before today, which for the second of two may be the earlier.
    return Period(start.first - 7 * (0 <= start.first - end.after < 7), end.after)


def latest(period: Period, day: float) -> Period:
    """Of a date with no year, the last that had begun by this day."""
    if not period.any_year:
        return period
    first, year = _EPOCH + timedelta(period.first), (_EPOCH + timedelta(_in_calendar(day))).year
    single = period.after - period.first == 1
    for each in range(year, max(year - 9, 0), -1):
        with suppress(ValueError):
            if (found := _calendar(each, first.month, first.day * single)).first <= day:
                return found
    return period._replace(any_year=False)


def _in_utc(period: Period, zone: tzinfo) -> Period:
    first, after = (day - _offset(zone, day, local=True) for day in period[:2])
    return Period(first, after, period.any_year)


def _offset(zone: tzinfo, day: float, local: bool) -> float:
    time = datetime(1970, 1, 1, tzinfo=zone if local else UTC) + timedelta(_in_calendar(day))
    return (time.astimezone(zone).utcoffset() or timedelta()) / timedelta(1)


def _in_calendar(day: float) -> float:
    return min(max(day, (date.min - _EPOCH).days + 2), (date.max - _EPOCH).days - 2)


def _named(parts: dict[str, str], now: float) -> Iterator[Period]:
    today = math.floor(now)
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
    elif "span" in parts:
        days = _UNIT_DAYS[parts["span_unit"]] * _count(parts.get("span_count", "1"))
        if parts["span"].endswith(("next", "coming")):
            yield Period(now, now + days)
        else:
            yield Period(now - days, today + 1)
    elif "ago" in parts:
        size = _UNIT_DAYS[parts["ago"]]
        middle = (now if size < 1 else today + 0.5) - size * _count(parts["count"])
        yield Period(middle - size / 2, middle + size / 2)
    else:
        yield _relative(parts.get("step", "on"), parts["unit"], today)


def _count(text: str) -> int:
    return _COUNTS.get(text) or int(text)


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
    elif day or lead or "bound" in parts:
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
