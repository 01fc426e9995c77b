"""Sends what the readers find to a server, and accounts for every row."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from memoryd import Client, InvalidArgumentError, NotFoundError
from memoryd.edges import encode_edge
from memoryd.memories import decode_memory, encode_memory
from memoryd_server.cli.jsonl import to_record
from memoryd_server.cli.output import note
from memoryd_server.errors import Failure
from memoryd_server.importing.columns import SERVER_FIELDS
from memoryd_server.importing.entries import Entry
from memoryd_server.importing.rejects import Rejects
from memoryd_server.importing.rows import Row, Spool

_SHOWN_NOTES = 40
_SHOWN_REJECTIONS = 100
_EDGES_A_CALL = 500
# A position in a batch means nothing to the owner of a file.
_EDGE_PLACE = re.compile(r"\Aedges\[\d+\][ :.]*")


class Notes:
    """Shows each remark once, and not so many that they bury the bad rows."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def __call__(self, place: str, remark: str) -> None:
        if remark not in self._shown and len(self._shown) <= _SHOWN_NOTES:
            self._shown.add(remark)
            if len(self._shown) > _SHOWN_NOTES:
                place, remark = "", "no more notes are shown"
            note(f"{place}: note: {remark}" if place else f"note: {remark}")


class Import:
    """One run of `memoryd import`. A bad row is reported as it is found, and the rest go on."""

    def __init__(self, entries: Iterable[Entry], rejects: Rejects | None) -> None:
        self.imported = 0
        self.linked = 0
        self.repeated = 0
        self.skipped = 0
        self.rejected = 0
        self.rejects = rejects
        self._entries = entries
        # An edge needs both its memories, which may come after it.
        self._edges = Spool()

    def run(self, client: Client, progress: Callable[[int], None]) -> None:
        in_flight: deque[Entry] = deque()

        def sent() -> Iterator[dict[str, Any]]:
            for entry, fields in self._memories():
                in_flight.append(entry)
                yield fields

        for batch in client.upsert_batches(sent(), skip_invalid=True):
            entries = [in_flight.popleft() for _ in batch.ids]
            for rejection in batch.rejections:
                self._reject(entries[rejection.index - batch.start], rejection.message)
            self.imported += len(batch.ids) - len(batch.rejections)
            progress(entries[-1].position)
        edges = self._waiting_edges()
        while some := list(islice(edges, _EDGES_A_CALL)):
            self._link(client, some)

    def rehearse(self) -> Iterator[dict[str, Any]]:
        """Each memory as it would be stored, after the checks that need no server."""
        from memoryd_server.model import memories, vectors

        size = 0
        for entry, fields in self._memories():
            try:
                message = encode_memory(fields)
                memories.normalise(message)
                vectors.check_finite(vectors.normalise(message, message.vector_model, size))
                size = size or len(message.vector)
            except (InvalidArgumentError, Failure) as error:
                self._reject(entry, error.message)
                continue
            self.imported += 1
            record = to_record(decode_memory(message, with_vectors=True))
            unset = [*SERVER_FIELDS] + ["create_time"] * ("create_time" not in fields)
            yield {name: value for name, value in record.items() if name not in unset}
        for entry in self._waiting_edges():
            try:
                encode_edge(entry.row.record)
                self.linked += 1
            except InvalidArgumentError as error:
                self._reject(entry, error.message)

    def _memories(self) -> Iterator[tuple[Entry, dict[str, Any]]]:
        for entry in self._entries:
            row = entry.row
            if row.is_skipped:
                self.skipped += 1
                note(f"{_place(entry)}: {row.problem}")
            elif row.problem:
                self._reject(entry, row.problem)
            elif entry.fields is None:
                self.repeated += 1
            elif row.is_edge:
                self._edges.add(row.holding((entry.file, entry.fields)))
            else:
                yield entry, entry.fields

    def _waiting_edges(self) -> Iterator[Entry]:
        for row in self._edges:
            file, edge = row.record
            yield Entry(file, Row(row.line, row.offset, edge))

    def _link(self, client: Client, edges: list[Entry]) -> None:
        """A call is all or nothing, so halving finds the edges at fault."""
        try:
            client.link_many([each.row.record for each in edges])
            self.linked += len(edges)
        except (InvalidArgumentError, NotFoundError) as error:
            if len(edges) == 1:
                self._reject(edges[0], _EDGE_PLACE.sub("", error.message))
            else:
                self._link(client, edges[: len(edges) // 2])
                self._link(client, edges[len(edges) // 2 :])

    def _reject(self, entry: Entry, cause: str) -> None:
        self.rejected += 1
        if self.rejects:
            try:
                self.rejects.add(entry.file, entry.row.line, cause, entry.row.record)
            except OSError as error:
                note(f"note: {self.rejects.path}: {error.strerror}; --rejects names another file")
                self.rejects = None
        if self.rejected <= _SHOWN_REJECTIONS or not self.rejects:
            note(f"{_place(entry)}: {cause}")
        elif self.rejected == _SHOWN_REJECTIONS + 1:
            note(f"note: further bad rows are listed only in {self.rejects.path}")


def _place(entry: Entry) -> str:
    return f"{entry.file}:{entry.row.line}" if entry.row.line else entry.file
