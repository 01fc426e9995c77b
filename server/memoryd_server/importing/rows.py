"""A row on its way from a file to the server."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from memoryd_server.limits import MIB

# Room for the largest memory, written out as JSON.
ROW_CHARACTERS = 16 * MIB
TOO_LONG = f"the row is longer than {ROW_CHARACTERS:,} characters"
NOT_TEXT = "the row is not valid text; name the file's --encoding"


class BadRow(Exception):
    """One row cannot be stored. The text is the cause."""


class Unreadable(Exception):
    """The rest of a file cannot be read. The text is the cause."""

    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line

    def as_row(self) -> "Row":
        return Row(self.line, 0, None, f"{self}. The file is read no further.")


@dataclass(slots=True)
class Row:
    # Where it starts. In a source without lines, its number.
    line: int
    # How far into the source it ends, for progress.
    offset: int
    # What was read, or its text if that failed.
    record: Any
    problem: str = ""
    # With a problem: leaving the row out is right, and no failure.
    is_skipped: bool = False
    is_edge: bool = False
    # A message's place in its conversation, from 1.
    turn: int = 0

    def holding(self, record: Any) -> Self:
        return type(self)(self.line, self.offset, record)

    def refused(self, problem: str) -> Self:
        self.problem = problem
        return self


@dataclass(frozen=True)
class Source:
    """One file, member of an archive, or collection."""

    name: str
    rows: Iterator[Row]
    # Turns a row's offset into a part of its input's size.
    position: Callable[[int], int]


class Spool:
    """Rows that must wait, on disk once they are many. Add them all, then read them."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MIB)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0
        self.size = 0

    def __len__(self) -> int:
        return self._count

    def add(self, row: Row) -> None:
        self.size += self._file.write(pickle.dumps((row.line, row.offset, row.record)))
        self._count += 1

    def __iter__(self) -> Iterator[Row]:
        place = 0
        while place < self.size:
            self._file.seek(place)
            row = Row(*pickle.load(self._file))
            place = self._file.tell()
            yield row


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def until_failure(rows: Iterator[Row]) -> Iterator[Row]:
    """Makes a failure the last row, so that it takes none with it from a lookahead."""
    try:
        yield from rows
    except Unreadable as error:
        yield error.as_row()


def items(row: Row, value: Any) -> Iterable[Row]:
    """The elements of one of a row's arrays."""
    if isinstance(value, Spool):
        return value
    if not isinstance(value, list):
        raise BadRow(f"a list is expected, not {shown(value)}")
    return map(row.holding, value)


def unspooled(row: Row) -> Row:
    """The row with the arrays that its reader put aside, which turned out to hold no rows."""
    if isinstance(row.record, dict):
        for name, value in row.record.items():
            if type(value) is Spool:
                is_long = value.size > ROW_CHARACTERS
                row.record[name] = None if is_long else [each.record for each in value]
                row.problem = TOO_LONG if is_long else row.problem
            elif name == "result":
                row.problem = unspooled(row.holding(value)).problem or row.problem
    return row


def whole(row: Row) -> Any:
    """The record of `unspooled`, for a caller that makes other rows of it."""
    if unspooled(row).problem:
        raise BadRow(row.problem)
    return row.record
