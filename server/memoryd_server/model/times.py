"""Times as whole nanoseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from google.protobuf.timestamp_pb2 import Timestamp

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.errors import invalid, quoted

SECOND = 10**9

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FINE = 2**62
_ZONE_NAME = re.compile(r"[A-Z][\w+-]{0,30}(?:/[\w+-]{1,30}){0,2}", re.ASCII)
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d)(?:\.(\d+))?([Zz]|[+-]\d\d:\d\d)", re.ASCII
)


def nanos(time: Timestamp) -> int:
    return time.seconds * SECOND + time.nanos


def timestamp(time: int) -> Timestamp:
    return Timestamp(seconds=time // SECOND, nanos=time % SECOND)


def check(field: str, time: Timestamp) -> None:
    if not (_FIRST_SECOND <= time.seconds <= _LAST_SECOND and 0 <= time.nanos < SECOND):
        raise invalid(field, "must lie in the years 1 to 9999. Are its seconds milliseconds?")


def zone(field: str, name: str) -> tzinfo:
    """From an IANA name or an offset. UTC for none."""
    if not name:
        return UTC
    with suppress(ValueError, ZoneInfoNotFoundError, OSError):
        if name[0] in "+-" or name == "Z":
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        # A name is looked up as a path.
        if _ZONE_NAME.fullmatch(name):
            return ZoneInfo(name)
    raise invalid(field, f'{quoted(name)} is not a zone such as "Europe/Paris" or "-07:00"')


def moment(time: int) -> int:
    """A time as a 64-bit integer in the same order.

    From 1824 to 2116 that is the time itself. Beyond, it counts microseconds, so that the
    years 1 to 9999 all fit.
    """
    if -_FINE <= time <= _FINE:
        return time
    edge = _FINE if time > 0 else -_FINE
    return edge + (time - edge) // 1000


def created(memory: Memory) -> int:
    time = memory.create_time
    return moment(time.seconds * SECOND + time.nanos)


def expires(memory: Memory) -> int | None:
    return moment(nanos(memory.expire_time)) if memory.HasField("expire_time") else None


def expired(memory: Memory, now: int) -> bool:
    return memory.HasField("expire_time") and nanos(memory.expire_time) <= now


def parse(text: str) -> int | None:
    """The time that an RFC 3339 string names, or None for any other string."""
    match = _RFC_3339.fullmatch(text)
    if not match:
        return None
    whole, fraction, zone = match.groups("")
    try:
        seconds = (datetime.fromisoformat(whole + zone.upper()) - _EPOCH) // timedelta(seconds=1)
    except ValueError:
        return None
    return seconds * SECOND + int(fraction[:9].ljust(9, "0"))
