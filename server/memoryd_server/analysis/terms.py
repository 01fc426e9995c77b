"""Flattens memories into typed terms and numbers. This is the one place that gives filters meaning.

A term is a field's name, which says that the field is there, or `field=type:value`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from hashlib import sha256
from itertools import compress
from operator import attrgetter
from typing import Any

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import pacing
from memoryd_server.model import metadata, scopes, times

TEXT_FIELDS = (
    "id",
    "content",
    "scope",
    "tags",
    "kind",
    "source",
    "thread",
    "vector_model",
    "superseded_by",
)
FLAG_FIELDS = ("pinned", "forgotten")
NUMBER_FIELDS = ("importance", "revision")
TIME_FIELDS = ("create_time", "update_time", "expire_time")
METADATA = "metadata"
FIELDS = (*TEXT_FIELDS, *FLAG_FIELDS, *NUMBER_FIELDS, *TIME_FIELDS, METADATA)
# Every memory has these, so none needs a term that says so.
ALWAYS_THERE = frozenset(("id", "scope", "importance", "revision", "create_time", "update_time"))

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_PLAIN_KEY = re.compile(r"[^.`=@]+")
_PLAIN_PATH = re.compile(rf"{METADATA}\.[^`@]+")
# Each value beneath a key repeats its name, so a longer one gives way to its hash.
_LONGEST_NAME = 128

Value = str | int | float | bool | None


def child(field: str, key: str) -> str:
    """The name of a key inside a metadata field. No two paths share one."""
    name = f"{field}.{key}" if _PLAIN_KEY.fullmatch(key) else f"{field}.`{key.replace('`', '``')}`"
    if len(name) > _LONGEST_NAME:
        return f"{METADATA}.@{sha256(name.encode()).hexdigest()}"
    return name


def equal(field: str, value: Value) -> str:
    if isinstance(value, str):
        return f"{field}=s:{value}"
    if value is None or isinstance(value, bool):
        return f"{field}=j:{value}"
    return f"{field}=n:{int(value) if value == int(value) else value!r}"


def equal_time(field: str, time: int) -> str:
    return f"{field}=t:{time}"


def trimmed_to(text: str) -> tuple[str, str]:
    """The terms of content that is this text, without and with white space around it."""
    return equal("content", text), f"content=trimmed:{text}"


def within(scope: str) -> str:
    return f"scope=in:{scope}"


def as_time(field: str) -> str:
    """Where a field's times are kept, apart from its numbers."""
    return f"{field}@time"


def as_date(field: str) -> str:
    """Where texts that begin with a date have it as a number, such as 20260601, to be ordered by.

    Not those in a list, so that a memory with such a number has no other value in the field.
    """
    return f"{field}@date"


def date_text(number: int) -> str:
    return f"{number // 10_000:04}-{number // 100 % 100:02}-{number % 100:02}"


class Flat:
    """The terms and numbers of some memories, each with the rows that have it."""

    def __init__(self, memories: Sequence[Memory], fields: Collection[str] = FIELDS) -> None:
        """It holds at least `fields`, which may name keys inside the metadata."""
        self.terms: dict[str, list[int]] = defaultdict(list)
        self.numbers: dict[str, tuple[list[int], list[int | float]]] = defaultdict(lambda: ([], []))
        # Memories of one batch mostly have the same keys.
        self._children: dict[tuple[str, str], str] = {}
        if inside := [field for field in fields if field.startswith(METADATA)]:
            self._add_metadata(memories, inside)
        for field in fields:
            if field in TEXT_FIELDS:
                self._add_texts(field, memories)
            elif field in FLAG_FIELDS:
                if rows := list(compress(range(len(memories)), map(attrgetter(field), memories))):
                    self.terms[field] = rows
            elif field in NUMBER_FIELDS:
                values = list(map(attrgetter(field), memories))
                self.numbers[field] = (list(range(len(memories))), values)
            elif field in TIME_FIELDS:
                self._add_times(field, memories)

    def _add_texts(self, field: str, memories: Sequence[Memory]) -> None:
        values = list(map(attrgetter(field), pacing.paced(memories)))
        if not (present := list(compress(range(len(values)), values))):
            return
        rows_of: dict[str, list[int]] = {}
        if field == "tags":
            for row in present:
                for tag in values[row]:
                    rows_of.setdefault(tag, []).append(row)
        else:
            for row in present:
                rows_of.setdefault(values[row], []).append(row)
        self.terms.update(
            zip(map(equal(field, "").__add__, rows_of), rows_of.values(), strict=True)
        )
        if field not in ALWAYS_THERE:
            self.terms[field] = present
        if field == "content":
            for text, rows in rows_of.items():
                if text.strip() is not text:
                    self.terms[trimmed_to(text.strip())[1]] += rows
        elif field == "scope":
            for scope, rows in rows_of.items():
                for path in scopes.lineage(scope):
                    self.terms[within(path)] += rows

    def _add_times(self, field: str, memories: Sequence[Memory]) -> None:
        rows = list(range(len(memories)))
        if field not in ALWAYS_THERE:
            rows = [row for row in rows if memories[row].HasField(field)]  # type: ignore[arg-type]
            if not rows:
                return
            self.terms[field] = rows
            memories = [memories[row] for row in rows]
        stamps = map(attrgetter(field), memories)
        values: list[int | float] = [time.seconds * times.SECOND + time.nanos for time in stamps]
        self.numbers[as_time(field)] = (rows, values)

    def _add_metadata(self, memories: Sequence[Memory], wanted: Sequence[str]) -> None:
        # A name in backticks, or a hash of one, does not show its outermost key so simply.
        plain = all(_PLAIN_PATH.fullmatch(field) for field in wanted)
        keys = {field.split(".")[1] for field in wanted} if plain else None
        for row, memory in enumerate(pacing.paced(memories)):
            if text := memory.metadata_json:
                members = metadata.parse(text)
                if keys is not None:
                    members = {key: members[key] for key in keys.intersection(members)}
                self.terms[METADATA].append(row)
                self._add_value(METADATA, members, row)

    def _add_value(self, field: str, value: Any, row: int, listed: bool = False) -> None:
        kind = type(value)
        if kind is dict:
            for key, member in value.items():
                if (name := self._children.get((field, key))) is None:
                    name = self._children[field, key] = child(field, key)
                self.terms[name].append(row)
                self._add_value(name, member, row, listed)
        elif kind is list:
            for element in value:
                self._add_value(field, element, row, True)
        else:
            self.terms[equal(field, value)].append(row)
            if kind is int or kind is float:
                self._add_number(field, value, row)
            elif kind is str and (date := _DATE.match(value)):
                if not listed:
                    self._add_number(as_date(field), int(date[0].replace("-", "")), row)
                if (time := times.parse(value)) is not None:
                    self.terms[equal_time(field, time)].append(row)
                    self._add_number(as_time(field), time, row)

    def _add_number(self, field: str, value: int | float, row: int) -> None:
        rows, values = self.numbers[field]
        rows.append(row)
        values.append(value)
