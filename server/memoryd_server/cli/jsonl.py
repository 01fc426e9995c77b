"""Memories as JSON Lines: the records that commands print, and that `import` reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from memoryd import Memory
from memoryd.memories import FIELD_NAMES
from memoryd.times import TIME_FIELDS, format_duration, format_time

SERVER_FIELDS = ("update_time", "revision", "version")

_PRINTED_FIELDS = ("id", *(name for name in FIELD_NAMES if name != "id"))
_KNOWN_FIELDS = frozenset(FIELD_NAMES)
_CONVERTED_FIELDS = frozenset((*TIME_FIELDS, "ttl", "usage"))
_VECTOR_ORIGIN = ("vector_model", "vector_digest")


@dataclass(slots=True)
class Row:
    """One line of a file: a memory's fields, or the cause of there being none."""

    line: int
    size: int
    fields: dict[str, Any]
    problem: str = ""
    moved_to_metadata: Iterable[str] = ()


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


def read_rows(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        size = len(line) if line.isascii() else len(line.encode(errors="replace"))
        try:
            fields, moved = _parse(line)
        except ValueError as error:
            yield Row(number, size, {}, str(error))
        else:
            yield Row(number, size, fields, moved_to_metadata=moved)


def _parse(line: str) -> tuple[dict[str, Any], list[str]]:
    try:
        record = msgspec.json.decode(line)
    except UnicodeError:
        raise ValueError("the line is not valid text; name the file's --encoding") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"the line is not one JSON object: {error}") from None
    if not isinstance(record, dict):
        raise ValueError("the line is JSON, but not an object")
    if type(record.get("id")) is int:
        record["id"] = str(record["id"])
    metadata = record.get("metadata")
    if not (metadata is None or isinstance(metadata, dict)):
        raise ValueError("metadata must be an object")
    # The server's version, which a write ignores, is always printed with its revision.
    own_version = "version" in record and "revision" not in record
    if record.keys() <= _KNOWN_FIELDS and not own_version:
        return record, []

    unknown = [name for name in record if name not in _KNOWN_FIELDS] + ["version"] * own_version
    record["metadata"] = metadata = metadata or {}
    for name in unknown:
        # Kept as metadata, a "Scope" or a "Content" would look imported and not be.
        if (meant := name.strip().lower()) in _KNOWN_FIELDS and meant != "version":
            raise ValueError(f"{name!r} is not a field; write {meant!r}")
        if name in metadata:
            raise ValueError(f"{name!r:.60} is both in the row and in its metadata")
        metadata[name] = record.pop(name)
    return record, unknown
