"""A space's rows. A change adds rows and marks the old ones dead, or alters numbers in place."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.documents import Sheet
from memoryd_server.analysis.postings import Postings, Rows, Run, merged
from memoryd_server.analysis.query import Mask
from memoryd_server.analysis.words import Chunks
from memoryd_server.indexes.embedded import masks, parts
from memoryd_server.indexes.embedded.parts import RUNS, Arrays, Part
from memoryd_server.indexes.embedded.scan import Scan, worth_coding
from memoryd_server.indexes.embedded.vectors import Vectors
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.index import KeyArray

# A block is sealed at either size. It bounds the work of any one merge, and of erasing from a file.
_BLOCK_ROWS = 32_768
_BLOCK_ENTRIES = 1 << 21
# Replaced rows are dropped once they are this share of all, so searches never wade through many.
_MOST_DEAD = 1 / 7
_FEW_DEAD = 64
_COPIED_NUMBERS = 1 << 19
_MOST_DRIFTED = 1 / 3
# What Python's own objects take, beside the arrays' data.
_OVERHEAD_BYTES = 12_000
_EMPTY, _NO_UNITS = parts.of_records([], Chunks())


class Change(NamedTuple):
    part: Part
    units: Floats
    removed: KeyArray


class Block(NamedTuple):
    """A stretch of rows as it stood at one moment, but for the numbers that change in place."""

    first: int
    columns: Arrays
    runs: dict[str, tuple[Run, ...]]
    places: range
    by_vector: Arrays

    def part(self) -> Part:
        runs = {name: merged(runs).shifted(-self.first) for name, runs in self.runs.items()}
        return Part(self.columns, runs, self.by_vector)


class Table(Sheet):
    """One thread at a time changes it, and holds `lock` only for the moment when that shows."""

    def __init__(self, vectors: Vectors, scan: Scan | None = None) -> None:
        self.lock = threading.Lock()
        self.version = 0
        self.columns = {name: Column(values) for name, values in _EMPTY.columns.items()}
        self.words = self.terms = self.numbers = Postings()
        self.owners = Column(np.empty(0, np.int32))
        self.one_vector_each = True
        self.vectors, self.scan = vectors, scan
        self.masks = masks.Masks()
        # The blocks that have changed, and the rows that have died, since someone emptied these.
        self.altered: set[int] = set()
        self.fallen: list[Rows] = []
        self._sums = Column(np.empty(0, np.uint32))
        self._dead = 0
        # How many words and passages the living rows have.
        self.size = np.zeros(2)
        # For each row, how many passages it and all before it have.
        self.passage_ends = Column(np.empty(0, np.int32))
        self.one_passage_each = True
        # Where each block begins. The last is open, and may be empty.
        self._firsts = [0]
        self._sealed_bytes = 0
        # Every key, rising, and its latest row.
        self._keys = Column(np.empty(0, np.int64))
        self._rows = Column(np.empty(0, np.int32))

    def units(self, places: Rows) -> Floats:
        return self.vectors.take(places)

    def rows(self, keys: KeyArray) -> Rows:
        """Of those keys that are alive."""
        return self._locate(keys)[1]

    def _all_columns(self) -> tuple[Column, ...]:
        return (
            *self.columns.values(),
            self.owners,
            self.passage_ends,
            self._sums,
            self._keys,
            self._rows,
        )

    def reserve(self, rows: int) -> None:
        """Spares a table that is about to take so many rows the copying as it grows."""
        for column in self._all_columns():
            column.reserve(rows + rows // 8)

    def size_of(self, rows: Rows) -> NDArray[np.float64]:
        # In 64 bits, since a large space has more words than 32 can count.
        length = np.add.reduce(self["length"].take(rows), dtype=np.float64)
        passages = len(rows) if self.one_passage_each else self["passages"].take(rows).sum()
        return np.array((length, passages))

    @property
    def nbytes(self) -> int:
        runs = (*self.words.open, *self.terms.open, *self.numbers.open)
        return (
            sum(column.nbytes for column in self._all_columns())
            + sum(run.nbytes for run in runs)
            + self.vectors.nbytes
            + (self.scan.nbytes if self.scan else 0)
            + self._sealed_bytes
            + masks.KEPT * len(self)
            + _OVERHEAD_BYTES
        )

    @property
    def worn(self) -> bool:
        """Whether searches would gain from a fresh copy."""
        drifted = self.scan is not None and self.scan.drifted > _MOST_DRIFTED * len(self.vectors)
        return drifted or self._dead > _FEW_DEAD + _MOST_DEAD * len(self)

    def apply(self, change: Change) -> bool:
        """Returns whether any row died."""
        part, units, removed = change
        known, rows = self._locate(part.columns["key"])
        dying = self.rows(removed)
        if len(known):
            same = self._same(change, known, rows)
            dying = np.concatenate((dying, rows[~same]))
            if same.any():
                self._alter(rows[same], {n: v[known[same]] for n, v in part.columns.items()})
                new = np.ones(len(part), bool)
                new[known[same]] = False
                part, units = part.only(new), units[part.of_vectors(new)]
        self.append(part, units, dying)
        return len(dying) > 0

    def append(
        self, part: Part, units: Floats = _NO_UNITS, dying: Rows | None = None, seal: bool = False
    ) -> None:
        """The part's vectors are `units`, or else are next in `self.vectors` already."""
        first, windows, passages = len(self), part.columns["windows"], part.columns["passages"]
        codes = part.by_vector.get("code")
        if codes is None and self.scan and len(units):
            codes = self.scan.encode(units)
        entries = sum(len(run.rows) for run in (*self.words.open, *self.terms.open))
        entries += len(part.runs["words"].rows) + len(part.runs["terms"].rows)
        seal = (
            seal or first + len(part) - self._firsts[-1] >= _BLOCK_ROWS or entries >= _BLOCK_ENTRIES
        )
        grown = postings = self.words, self.terms, self.numbers
        if len(part):
            words, terms, numbers = (
                old.grown(part.runs[name].shifted(first), seal)
                for name, old in zip(RUNS, postings, strict=True)
            )
            grown = words, terms, numbers
            self.altered.add(len(self._firsts) - 1)
        rows = np.arange(first, first + len(part), dtype=np.int32)
        with self.lock:
            self.version += 1
            self.masks.changed(part.columns[masks.EXPIRY])
            if dying is not None and len(dying):
                self["alive"][dying] = False
                self._dead += len(dying)
                self.size -= self.size_of(dying)
                self._touch(dying)
                self.fallen.append(dying)
            self.words, self.terms, self.numbers = grown
            for name, column in self.columns.items():
                column.extend(part.columns[name])
            self._enter(part.columns["key"], rows, part.columns["alive"])
            before = self.passage_ends.values[-1] if first else 0
            self.passage_ends.extend(before + passages.cumsum(dtype=np.int32))
            self.one_passage_each &= bool((passages <= 1).all())
            self.size += self.size_of(rows.compress(part.columns["alive"]))
            self.owners.extend(rows.repeat(windows))
            self.one_vector_each &= bool((windows == 1).all())
            self._sums.extend(part.by_vector["sum"])
            self.vectors.extend(units)
            if self.scan and codes is not None:
                self.scan.extend(codes)
        if seal:
            self._firsts.append(len(self))
            self._sealed_bytes += sum(each.sealed[-1].nbytes for each in grown)
        if len(units):
            self.vectors.spill()
            if self.scan is None and worth_coding(len(self.vectors), self.vectors.size):
                self._start_coding()

    def copy(self, part: Part, source: Vectors, places: Rows, recode: bool) -> None:
        """Appends a part whose vectors are at these places of another table's, a few at a time."""
        codes = []
        step = max(_COPIED_NUMBERS // max(source.size, 1), 1)
        for start in range(0, len(places), step):
            units = source.take(places[start : start + step])
            self.vectors.extend(units)
            self.vectors.spill()
            if recode and self.scan:
                codes.append(self.scan.encode(units))
        if recode:
            by_vector = {"sum": part.by_vector["sum"]}
            if codes:
                by_vector["code"] = np.concatenate(codes)
            part = Part(part.columns, part.runs, by_vector)
        self.append(part)

    def blocks(self) -> Iterator[Block]:
        """For the thread that may change the table."""
        postings = dict(zip(RUNS, (self.words, self.terms, self.numbers), strict=True))
        firsts = np.array([*self._firsts, len(self)], np.int32)
        places = self.owners.values.searchsorted(firsts).tolist()
        by_vector = {"sum": self._sums.values}
        if self.scan:
            by_vector["code"] = self.scan.codes.values
        for number, first in enumerate(self._firsts):
            end, start, stop = int(firsts[number + 1]), places[number], places[number + 1]
            if end > first:
                columns = {name: self[name][first:end] for name in self.columns}
                columns["alive"] = columns["alive"].copy()
                runs = {
                    name: each.sealed[number : number + 1] or each.open
                    for name, each in postings.items()
                }
                own = {name: values[start:stop] for name, values in by_vector.items()}
                yield Block(first, columns, runs, range(start, stop), own)

    def _locate(self, keys: KeyArray) -> tuple[Rows, Rows]:
        """Which of the keys are alive, and their rows."""
        known = self._keys.values
        if not (len(known) and len(keys)):
            return np.empty(0, np.intp), np.empty(0, np.int32)
        places = known.searchsorted(keys)
        rows = self._rows.values.take(places, mode="clip")
        found = ((known.take(places, mode="clip") == keys) & self["alive"].take(rows)).nonzero()[0]
        return found, rows.take(found)

    def _same(self, change: Change, known: Rows, rows: Rows) -> Mask:
        """Which of the change's `known` rows have the postings and vectors of these of ours."""
        columns = change.part.columns
        same: Mask = columns["digest"][known] == self["digest"][rows]
        same &= columns["windows"][known] == self["windows"][rows]
        if len(places := self.vector_rows(rows[same])):
            asked = np.zeros(len(change.part), bool)
            asked[known[same]] = True
            differs = (self.units(places) != change.units[change.part.of_vectors(asked)]).any(
                axis=1
            )
            same[same.nonzero()[0].repeat(self["windows"][rows[same]])[differs]] = False
        return same

    def _alter(self, rows: Rows, columns: Arrays) -> None:
        with self.lock:
            self.version += 1
            self.masks.changed(columns[masks.EXPIRY])
            for name, values in columns.items():
                self[name][rows] = values
        self._touch(rows)

    def _touch(self, rows: Rows) -> None:
        self.altered.update((np.searchsorted(self._firsts, rows, "right") - 1).tolist())

    def _enter(self, keys: KeyArray, rows: Rows, alive: Mask) -> None:
        order = keys.argsort(kind="stable")
        order = order.compress(alive.take(order))
        self._dead += len(keys) - len(order)
        keys, rows, known = keys.take(order), rows.take(order), self._keys.values
        if len(known) and len(keys) and keys[0] <= known[-1]:
            places = known.searchsorted(keys)
            old = known.take(places, mode="clip") == keys
            self._rows.values[places[old]] = rows[old]
            keys, rows, places = keys[~old], rows[~old], places[~old]
            if len(keys) and keys[0] < known[-1]:
                self._keys = Column(np.insert(known, places, keys))
                self._rows = Column(np.insert(self._rows.values, places, rows))
                return
        self._keys.extend(keys)
        self._rows.extend(rows)

    def _start_coding(self) -> None:
        scan = Scan.trained(self.vectors, np.arange(len(self.vectors)))
        for _, units in self.vectors.stretches(0, len(self.vectors)):
            scan.extend(scan.encode(units))
        scan.drifted = 0
        self.scan = scan
        self.altered.update(range(len(self._firsts)))
