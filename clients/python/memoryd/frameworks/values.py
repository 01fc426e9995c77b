"""A framework's JSON object as metadata, and filters that compare its values as Python does.

The server's tests look inside lists, while frameworks compare a list or an object whole. So each
of those is stored with marks, digests of its path and value, which the server can test.
"""

import hashlib
import json
import math
import sys
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, Literal

from memoryd import Field, Filter, all_of
from memoryd.errors import invalid
from memoryd.memories import encode_object

Path = tuple[str, ...]
Order = Literal["lt", "lte", "gt", "gte"]

_RESERVED = "_memoryd"
_METADATA = Field("metadata")
_MARKS = _METADATA[_RESERVED]["marks"]
_NOTHING = Field("id").exists(False)


def pack(value: Mapping[str, Any], **notes: Any) -> dict[str, Any]:
    """`notes` are what the adapter must keep, and a memory has no field for."""
    if _RESERVED in value:
        raise invalid(_RESERVED, "is a key that memoryd keeps for itself")
    if marks := list(_marks((), _canonical(value))):
        notes["marks"] = marks
    return {**value, _RESERVED: notes}


def unpack(metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The value and the notes. It takes `metadata` apart."""
    return metadata, metadata.pop(_RESERVED, {})


def equals(path: Path, value: Any) -> Filter:
    """As with `dict.get`, None also equals a missing value."""
    if isinstance(value, (Mapping, list, tuple)):
        return _MARKS.one_of([_mark(path, _canonical({"": value})[""])])
    field = _field(path)
    if value is None:
        return ~(field.exists() & _outside_lists(path[:-1])) | field.is_null() & _outside_lists(
            path
        )
    if isinstance(value, float) and not math.isfinite(value):
        return _NOTHING
    return all_of({field.path: {"eq": _sendable(value)}}, _outside_lists(path))


def compares(path: Path, order: Order, bound: Any) -> Filter:
    if isinstance(bound, float) and not math.isfinite(bound):
        below = order in ("lt", "lte")
        if bound != (math.inf if below else -math.inf):
            return _NOTHING
        order, bound = ("lte", sys.float_info.max) if below else ("gte", -sys.float_info.max)
    return all_of({_field(path).path: {order: _sendable(bound)}}, _outside_lists(path))


def _field(path: Path) -> Field:
    return reduce(getitem, path, _METADATA)


def _outside_lists(path: Path) -> Filter:
    if not path:
        return ~_NOTHING
    return ~_MARKS.one_of(_mark(path[:end]) for end in range(1, len(path) + 1))


def _sendable(value: Any) -> Any:
    return float(value) if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def _marks(parent: Path, members: dict[str, Any]) -> Iterator[str]:
    for key, value in members.items():
        if isinstance(value, (dict, list)):
            path = (*parent, key)
            yield _mark(path, value)
            yield from _marks(path, value) if isinstance(value, dict) else [_mark(path)]


def _mark(path: Path, value: Any = None) -> str:
    """With no value, it says only that there is a list at this path."""
    text = json.dumps([path, value], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


_parse = json.JSONDecoder(parse_float=_whole_if_possible).decode


def _canonical(value: Mapping[str, Any]) -> dict[str, Any]:
    """As the server will hold it, and with 1.0 as 1."""
    plain: dict[str, Any] = _parse(encode_object("the value", value) or "{}")
    return plain
