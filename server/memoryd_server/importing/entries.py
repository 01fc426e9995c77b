"""Everything that the inputs hold, in order: memories, edges and the rows that are neither."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from memoryd_server.importing import values
from memoryd_server.importing.dates import AmbiguousDate
from memoryd_server.importing.fields import Fields
from memoryd_server.importing.identity import Identities
from memoryd_server.importing.inputs import Input
from memoryd_server.importing.rows import (
    ROW_CHARACTERS,
    BadRow,
    Row,
    Source,
    Unreadable,
    until_failure,
)
from memoryd_server.importing.settings import Settings
from memoryd_server.importing.shapes import Shapes

_LOOKAHEAD_ROWS = 5000


@dataclass(slots=True)
class Entry:
    file: str
    row: Row
    # Of a memory or an edge. None for a row with a problem, and for a memory that came before.
    fields: dict[str, Any] | None = None
    # How much of all the inputs is done with it.
    position: int = 0


def read_entries(inputs: Sequence[Input], settings: Settings) -> Iterator[Entry]:
    """A file that cannot be read to its end gives one last entry, and the next file follows."""
    done = 0
    with closing(Identities()) as identities:
        for each in inputs:
            try:
                for source in each.sources():
                    identities.start_file()
                    yield from _entries(source, done, identities, settings)
            except Unreadable as error:
                yield Entry(each.name, error.as_row())
            except OSError as error:
                yield Entry(each.name, Unreadable(error.strerror or str(error)).as_row())
            done += each.size or 0


def _entries(source: Source, done: int, ids: Identities, settings: Settings) -> Iterator[Entry]:
    reader = Fields(source.name, settings)
    rows = _Rows(Shapes(source.name, settings).flatten(until_failure(source.rows)))
    row = None
    for row in rows:
        entry = Entry(source.name, row, None, done + source.position(row.offset))
        try:
            if row.is_edge:
                entry.fields = _edge(row.record)
            elif not row.problem:
                try:
                    fields = reader.of(row)
                except AmbiguousDate:
                    rows.look_for_date_order(reader)
                    fields = reader.of(row)
                if ids.admit(fields, row.turn):
                    entry.fields = fields
        except BadRow as error:
            row.problem = str(error)
        yield entry
    if row is None:
        settings.note("", f"{source.name} holds no rows")


def _edge(record: dict[str, Any]) -> dict[str, Any]:
    edge = {}
    for name, value in record.items():
        try:
            if name not in ("from_id", "to_id", "relation", "weight"):
                raise BadRow("is not a field")
            if value is not None or name.endswith("_id"):
                edge[name] = values.number(value) if name == "weight" else values.text(value)
        except BadRow as error:
            raise BadRow(f"an edge's {name} {error}") from None
    return edge


class _Rows:
    def __init__(self, rows: Iterator[Row]) -> None:
        self._rows = rows
        self._ahead: deque[Row] = deque()

    def __iter__(self) -> Iterator[Row]:
        for row in self._rows:
            yield row
            while self._ahead:
                yield self._ahead.popleft()

    def look_for_date_order(self, reader: Fields) -> None:
        """Shows the reader later rows, until one has a day that cannot be a month."""
        ahead = self._ahead
        while not reader.dates.has_evidence and len(ahead) < _LOOKAHEAD_ROWS:
            is_far = ahead and ahead[-1].offset - ahead[0].offset > ROW_CHARACTERS
            if is_far or (row := next(self._rows, None)) is None:
                return
            ahead.append(row)
            if not (row.problem or row.is_edge):
                with suppress(BadRow):
                    reader.of(row)
