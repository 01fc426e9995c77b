"""Durations, and times, which keep their nanoseconds on the way through Python."""

import re
from datetime import UTC, datetime, timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from memoryd.errors import invalid

TIME_FIELDS = ("create_time", "update_time", "expire_time")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOSECOND_DIGITS = re.compile(r"[.,]\d{6}(\d{1,3})")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d{1,12})(?:\.(\d{1,9}))? ?([smhdw])")


class _NanosecondTime(datetime):
    """A time finer than a microsecond. The attribute is named as in pandas."""

    nanosecond = 0


_NANOSECOND_EPOCH = _NanosecondTime(1970, 1, 1, tzinfo=UTC)


def decode_time(stamp: Timestamp) -> datetime:
    microseconds, nanosecond = divmod(stamp.nanos, 1000)
    elapsed = timedelta(0, stamp.seconds, microseconds)
    if not nanosecond:
        return _EPOCH + elapsed
    time = _NANOSECOND_EPOCH + elapsed
    time.nanosecond = nanosecond
    return time


def encode_time(field: str, time: datetime | str, stamp: Timestamp) -> None:
    """Sets `stamp`. Text is ISO 8601, and UTC when it names no zone."""
    if isinstance(time, str):
        time, nanosecond = _parse(field, time)
    elif not isinstance(time, datetime):
        raise invalid(field, f"must be a time such as 2025-03-14T09:30:00Z, not {time!r:.60}")
    elif time.utcoffset() is None:
        # datetime.now() is local and datetime.utcnow() is not, and they look the same.
        raise invalid(field, "needs a time zone, as in datetime.now(UTC)")
    else:
        nanosecond = getattr(time, "nanosecond", 0)
    elapsed = time - _EPOCH
    stamp.seconds = elapsed.days * 86_400 + elapsed.seconds
    stamp.nanos = elapsed.microseconds * 1000 + nanosecond


def zone_of(time: datetime | str | None) -> str:
    """The IANA name or the offset of a time that `encode_time` takes. Empty for UTC."""
    if isinstance(time, str):
        time, _ = _parse("time", time)
    if time is None or time.tzinfo is UTC:
        return ""
    # A name also knows when the clocks change.
    return getattr(time.tzinfo, "key", None) or time.strftime("%z")


def format_time(time: datetime) -> str:
    """RFC 3339 in UTC, with as many digits as the time needs."""
    stamp = Timestamp()
    encode_time("a time", time, stamp)
    return stamp.ToJsonString()


def encode_duration(field: str, duration: timedelta | str | None) -> Duration | None:
    """Text is a number and a unit. A bare number is refused, as its unit would be a guess."""
    if duration is None:
        return None
    message = Duration()
    if isinstance(duration, timedelta):
        message.FromTimedelta(duration)
    elif match := isinstance(duration, str) and _DURATION.fullmatch(duration.strip()):
        whole, fraction, unit = match.groups("")
        message.FromNanoseconds(int(whole + fraction.ljust(9, "0")) * _UNIT_SECONDS[unit])
    else:
        raise invalid(
            field, f"must be a duration such as 90s, 15m, 12h or 30d, not {duration!r:.60}"
        )
    return message


def format_duration(duration: timedelta) -> str:
    """In seconds, as in protobuf's JSON."""
    message = Duration()
    message.FromTimedelta(duration)
    return message.ToJsonString()


def _parse(field: str, text: str) -> tuple[datetime, int]:
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise invalid(
            field, f"must be a time such as 2025-03-14T09:30:00Z, not {text!r:.60}"
        ) from None
    digits = _NANOSECOND_DIGITS.search(text)
    nanosecond = int(digits[1].ljust(3, "0")) if digits else 0
    return time if time.tzinfo else time.replace(tzinfo=UTC), nanosecond
