"""Reads what can still be read of damaged rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.errors import Failure
from memoryd_server.model import memories, times
from memoryd_server.model.records import STAND_IN_MODEL

_CHECKSUM_BYTES = 8
# A stand-in has the fields that filters choose by, but nothing that a search would find.
_LEFT_OUT = {
    Memory.DESCRIPTOR.fields_by_name[name].number
    for name in ("id", "content", "vector", "extra_vectors", "vector_model", "vector_digest")
}
# Protobuf's wire types.
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
# Trying each bit takes time with the square of this: about a minute.
_LARGEST_CORRECTED = 256 * limits.KIB


def stand_in(memory_id: str, body: object, created: int, expires: int | None) -> Memory:
    """Has the row's times, and each field that is valid by itself, though it may be wrong."""
    memory = Memory(id=memory_id)
    for number, data in _fields(body[_CHECKSUM_BYTES:] if isinstance(body, bytes) else b""):
        if number not in _LEFT_OUT:
            with suppress(DecodeError, Failure):
                field = Memory.FromString(data)
                field.DiscardUnknownFields()
                times.check("update_time", field.update_time)
                memories.normalise(Memory.FromString(data))
                memory.MergeFrom(field)
    if times.created(memory) != created:
        memory.create_time.CopyFrom(times.timestamp(created))
    if expires is None:
        memory.ClearField("expire_time")
    elif times.expires(memory) != expires:
        memory.expire_time.CopyFrom(times.timestamp(expires))
    # Fields that are valid apart may not be so together, as too many tags are not.
    with suppress(Failure):
        memories.normalise(memory)
    memory.vector_model = STAND_IN_MODEL
    return memory


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's number and bytes, for as long as they can be told apart."""
    start = 0
    with suppress(IndexError, KeyError):
        while start < len(data):
            tag, end = _varint(data, start)
            if (kind := tag & 7) in (_VARINT, _SIZED):
                value, end = _varint(data, end)
                end += value if kind == _SIZED else 0
            else:
                end += _FIXED_BYTES[kind]
            yield tag >> 3, data[start:end]
            start = end


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place in range(10):
        value |= (data[start + place] & 0x7F) << 7 * place
        if data[start + place] < 0x80:
            return value, start + place + 1
    raise IndexError


def corrected(value: object, is_sound: Callable[[bytes], bool]) -> bytes | None:
    """The value that passes its checksum with one bit flipped, if there is one."""
    if not isinstance(value, bytes) or len(value) > _LARGEST_CORRECTED:
        return None
    trial = bytearray(value)
    for place, byte in enumerate(value):
        for bit in range(8):
            trial[place] = byte ^ 1 << bit
            if is_sound(bytes(trial)):
                return bytes(trial)
        trial[place] = byte
    return None
