"""Vectors from lists and numpy arrays, without importing numpy."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Protocol

from google.protobuf.message import Message

from memoryd.errors import invalid


class Vector(Protocol):
    """A list of numbers or a one-dimensional array. Vectors are read back as lists."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[float]: ...
    def __getitem__(self, index: int, /) -> Any: ...


def encode_vector(field: str, vector: Any, message: Message, field_number: int) -> None:
    """Sets a repeated float field.

    Parsing packed floats is one memory copy, where `extend` converts them one by one.
    """
    dtype = getattr(vector, "dtype", None)
    if getattr(dtype, "kind", None) in ("f", "i", "u"):
        if vector.ndim != 1:
            raise invalid(field, f"must have one dimension, not the shape {vector.shape}")
        packed = vector.astype("<f4", copy=False).tobytes()
    else:
        packed = _pack(field, vector)
    message.MergeFromString(field_header(field_number, len(packed)) + packed)


def _pack(field: str, vector: Any) -> bytes:
    if isinstance(vector, (bytes, bytearray, dict, set)):
        raise invalid(field, f"must be a list of numbers, not {type(vector).__name__}")
    try:
        return struct.pack(f"<{len(vector)}f", *vector)
    except (struct.error, TypeError, OverflowError):
        raise invalid(field, "must be a list of numbers that fit in 32-bit floats") from None


@lru_cache(maxsize=4096)
def field_header(field_number: int, length: int) -> bytes:
    """What precedes a packed field or a nested message: its tag and length, each a varint."""
    header = bytearray()
    for number in (field_number << 3 | 2, length):
        while number > 0x7F:
            header.append(number & 0x7F | 0x80)
            number >>= 7
        header.append(number)
    return bytes(header)
