"""Memories as JSON Lines: the records that commands print."""

from dataclasses import fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

from memoryd import Memory
from memoryd.memories import FIELD_NAMES
from memoryd.times import TIME_FIELDS, format_duration, format_time

_PRINTED_FIELDS = ("id", *(name for name in FIELD_NAMES if name != "id"))
_CONVERTED_FIELDS = frozenset((*TIME_FIELDS, "ttl", "usage"))
_VECTOR_ORIGIN = ("vector_model", "vector_digest")


def to_record(memory: Memory) -> dict[str, Any]:
    """The fields that are set. Where vectors are left out, so is their origin."""
    record = {}
    for name in _PRINTED_FIELDS:
        value = getattr(memory, name)
        is_set = value or (value == 0 and value is not False)
        if is_set and (memory.vector or name not in _VECTOR_ORIGIN):
            record[name] = to_plain(value) if name in _CONVERTED_FIELDS else value
    return record


def to_plain(value: Any) -> Any:
    """One of the client's results as JSON values, without the fields that are None or ""."""
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, Memory):
        return to_record(value)
    if isinstance(value, list):
        return [to_plain(each) for each in value]
    if is_dataclass(value):
        values = {each.name: getattr(value, each.name) for each in fields(value)}
        return {name: to_plain(each) for name, each in values.items() if each not in (None, "")}
    return value
