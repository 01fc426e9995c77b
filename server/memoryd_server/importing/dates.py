"""Times, as people and programs write them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from memoryd.times import decode_time
from memoryd_server.importing.rows import BadRow, shown
from memoryd_server.importing.settings import Settings

_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6}(\d*))?(?:Z|[+-]\d\d:\d\d)?")
# Since 1970, by the count of digits: seconds, milliseconds, microseconds and nanoseconds.
_NANOSECONDS = {9: 10**9, 10: 10**9, 13: 10**6, 16: 10**3, 19: 1}
_COUNT = re.compile(r"([0-9]+)(\.[0-9]*)?")
# dateutil reads "GMT+1" as POSIX does, an hour behind. People and JavaScript mean an hour ahead.
_ZONE_WORDS = re.compile(r"(GMT|UTC)(?=[+-]\d)|(?<=\d{4}) \([^)]*\)\Z")
_SERIAL_DIGITS = 5
_LONGEST = 100


class AmbiguousDate(BadRow):
    pass


class Dates:
    """The times of one file. One that can be read only one way shows how to read the others."""

    def __init__(self, settings: Settings) -> None:
        self._zone = settings.timezone
        self._stated = settings.day_first
        self._seen: set[bool] = set()

    @property
    def has_evidence(self) -> bool:
        return bool(self._seen)

    def time(self, value: Any) -> datetime:
        text = str(value).strip()
        try:
            if len(text) > _LONGEST:
                raise ValueError
            if iso := _ISO.fullmatch(text):
                time = self._in_utc(datetime.fromisoformat(text))
                return _finer(time, int(iso[1][:3].ljust(3, "0"))) if iso[1] else time
            if (count := _COUNT.fullmatch(text)) and (unit := _NANOSECONDS.get(len(count[1]))):
                seconds, nanos = divmod(int(Decimal(text) * unit), 10**9)
                return decode_time(Timestamp(seconds=seconds, nanos=nanos))
            if count and len(count[1]) == _SERIAL_DIGITS:
                raise BadRow(f"{text} may be a spreadsheet's day number; format it as a date")
            return self._in_utc(self._written(text))
        except (ValueError, ArithmeticError):
            raise BadRow(f"{shown(value)} is not a time such as 2025-03-14T09:30:00Z") from None

    def _in_utc(self, time: datetime) -> datetime:
        return (time if time.tzinfo else time.replace(tzinfo=self._zone)).astimezone(UTC)

    def _written(self, text: str) -> datetime:
        from dateutil.parser import parse

        def reading(day_first: bool, filler: int) -> datetime:
            default = datetime(2000 + filler, filler, filler)  # noqa: DTZ001
            return parse(
                _ZONE_WORDS.sub(" ", text), default=default, dayfirst=day_first, tzinfos=self._named
            )

        by_month = reading(False, 1)
        if by_month != reading(False, 3):
            raise BadRow(f"{shown(text)} lacks a year, a month or a day")
        numbers = re.search(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?\d\d", text)
        if not numbers or by_month.day == by_month.month:
            return by_month
        by_day = reading(True, 1)
        if by_day == by_month:
            self._seen.add(int(numbers[1]) == by_day.day)
            return by_day
        orders = self._seen if self._stated is None else {self._stated}
        if len(orders) != 1:
            raise AmbiguousDate(
                f"in {shown(text)}, day and month cannot be told apart; "
                "use --day-first or --month-first"
            )
        return by_day if True in orders else by_month

    def _named(self, name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name is None:
            return None
        # Abbreviations are not unique, so one counts only if it is the stated zone's.
        year = datetime.now(UTC).year
        for month in (1, 7):
            sample = datetime(year, month, 1, tzinfo=self._zone)
            if sample.tzname() == name:
                return timezone(sample.utcoffset() or timedelta())
        raise BadRow(f"has the zone {shown(name)}, which is not unique; name it with --timezone")


def _finer(time: datetime, nanoseconds: int) -> datetime:
    stamp = Timestamp()
    stamp.FromDatetime(time)
    stamp.nanos += nanoseconds
    return decode_time(stamp)
