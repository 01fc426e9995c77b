"""Checks on a request as a whole."""

from functools import cache

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from memoryd_server import limits, pacing
from memoryd_server.errors import invalid, over_limit

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_LONGEST_VARINT_BITS = 70


def check_fields(field: str, data: bytes, kind: Descriptor) -> None:
    """Before parsing, which turns two bytes of an empty message into two hundred."""
    if len(data) <= 2 * limits.REQUEST_FIELDS:
        return
    try:
        is_over = _has_too_many(data, kind)
    except (IndexError, ValueError):
        raise invalid(field, "cannot be parsed") from None
    if is_over:
        raise over_limit(field, limits.REQUEST_FIELDS, "fields")


@cache
def _inner_kinds(kind: Descriptor) -> dict[int, Descriptor]:
    return {f.number << 3 | _SIZED: f.message_type for f in kind.fields if f.message_type}


def _varint(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, _LONGEST_VARINT_BITS, 7):
        byte, place = data[place], place + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, place
    raise ValueError


def _has_too_many(data: bytes, kind: Descriptor) -> bool:
    place, end, inner = 0, len(data), _inner_kinds(kind)
    outer: list[tuple[int, dict[int, Descriptor]]] = []
    for _ in range(limits.REQUEST_FIELDS + 1):
        while place == end:
            if not outer:
                return False
            end, inner = outer.pop()
        tag, place = (data[place], place + 1) if data[place] < 0x80 else _varint(data, place)
        wire = tag & 7
        if wire in (_SIZED, _VARINT):
            size, place = (data[place], place + 1) if data[place] < 0x80 else _varint(data, place)
            if wire == _VARINT:
                size = 0
        elif wire in (_FIXED_64, _FIXED_32):
            size = 8 if wire == _FIXED_64 else 4
        else:
            raise ValueError
        if place + size > end:
            raise ValueError
        if size and tag in inner:
            outer.append((end, inner))
            end, inner = place + size, _inner_kinds(inner[tag])
        else:
            place += size
    return True


def refuse_unknown_fields(field: str, message: Message) -> bytes:
    """A newer client's field, passed over, could lose data or widen a purge. Gives the bytes."""
    size = message.ByteSize()
    message.DiscardUnknownFields()
    pacing.give_way()
    data = message.SerializeToString(deterministic=True)
    if len(data) != size:
        raise invalid(field, "has a field that this server does not know. Upgrade the server.")
    return data
