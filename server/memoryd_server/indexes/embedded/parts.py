"""Some rows of a space on their way into a table, out of one, or to and from a file."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from memoryd_server import pacing
from memoryd_server.analysis import query, terms
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.postings import Run, hashes
from memoryd_server.analysis.query import Mask
from memoryd_server.analysis.words import Chunks
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

Arrays = dict[str, NDArray[Any]]

# A memory has at most one of each. They are columns, so that they can change in place.
SCALARS = (*terms.NUMBER_FIELDS, *map(terms.as_time, terms.TIME_FIELDS))
RUNS = ("words", "terms", "numbers")
_RUN_ARRAYS = Run.__struct_fields__


class Part(Struct, frozen=True):
    """Its rows count from 0."""

    columns: Arrays
    runs: dict[str, Run]
    # With a row for each vector: its checksum, and its code once the space has codes.
    by_vector: Arrays

    def __len__(self) -> int:
        return len(self.columns["key"])

    def of_vectors(self, rows: Mask) -> Mask:
        return rows.repeat(self.columns["windows"])

    def only(self, kept: Mask) -> "Part":
        if kept.all():
            return self
        numbers, vectors = (kept.cumsum() - 1).astype(np.int32), self.of_vectors(kept)
        return Part(
            {name: values[kept] for name, values in self.columns.items()},
            {name: run.only(kept).renumbered(numbers) for name, run in self.runs.items()},
            {name: values[vectors] for name, values in self.by_vector.items()},
        )

    def blanked(self) -> "Part":
        """With nothing left of its dead rows but the room that they take."""
        alive = self.columns["alive"]
        if alive.all():
            return self
        return Part(
            {**_zeroed(self.columns, ~alive), "windows": self.columns["windows"]},
            {name: run.only(alive) for name, run in self.runs.items()},
            _zeroed(self.by_vector, self.of_vectors(~alive)),
        )

    def arrays(self) -> Arrays:
        return {
            **{f"column/{name}": values for name, values in self.columns.items()},
            **{f"vector/{name}": values for name, values in self.by_vector.items()},
            **{f"{name}/{a}": getattr(self.runs[name], a) for name in RUNS for a in _RUN_ARRAYS},
        }

    @classmethod
    def of_arrays(cls, arrays: Arrays) -> "Part":
        groups: dict[str, Arrays] = {}
        for path, values in arrays.items():
            group, _, name = path.partition("/")
            groups.setdefault(group, {})[name] = values
        return cls(groups["column"], {name: Run(**groups[name]) for name in RUNS}, groups["vector"])


def of_records(records: Sequence[Record], chunks: Chunks) -> tuple[Part, Floats]:
    """The part and its unit vectors."""
    documents, flat = Documents(records, chunks), terms.Flat([record.memory for record in records])
    columns = {name: column.values for name, column in documents.columns.items()}
    columns["alive"] = np.ones(len(records), bool)
    for name in SCALARS:
        rows, values = flat.numbers.pop(name, ([], []))
        columns[name] = np.full(len(records), np.nan)
        columns[name][slice(None) if len(rows) == len(records) else rows] = values
    numbers = [number for _, values in flat.numbers.values() for number in values]
    try:
        floats = np.array(numbers, np.float64)
    except OverflowError:
        floats = np.array(list(map(query.as_float, numbers)))
    pacing.give_way()
    held = _run(flat.terms, flat.terms.values())
    # All of a row's postings follow from its terms, so rows with equal digests have the same.
    columns["digest"] = np.zeros(len(records), np.uint64)
    np.add.at(columns["digest"], held.rows, held.hashes.repeat(held.bounds[1:] - held.bounds[:-1]))
    runs = {
        "words": documents.words.whole(),
        "terms": held,
        "numbers": _run(flat.numbers, [rows for rows, _ in flat.numbers.values()], floats),
    }
    units = documents.vectors.values
    return Part(columns, runs, {"sum": checksums(units)}), units


def checksums(units: Floats) -> NDArray[np.uint32]:
    """One for each vector, so that erasing one leaves the others' alone."""
    sums: NDArray[np.uint32] = units.view(np.uint32).sum(axis=1, dtype=np.uint32)
    return sums


_NO_NUMBERS = Run(np.empty(0, np.uint64), np.zeros(1, np.int32), np.empty(0, np.int32), np.empty(0))


def _run(
    names: Iterable[str], groups: Iterable[list[int]], values: NDArray[Any] | None = None
) -> Run:
    if values is not None and not len(values):
        return _NO_NUMBERS
    groups = list(groups)
    rows = np.fromiter(chain.from_iterable(groups), np.int32)
    counts = np.fromiter(map(len, groups), np.int64)
    values = np.zeros(len(rows), bool) if values is None else values
    return Run.grouped(hashes(names), counts, rows, values)


def _zeroed(arrays: Arrays, rows: Mask) -> Arrays:
    copies = {name: values.copy() for name, values in arrays.items()}
    for values in copies.values():
        values[rows] = 0
    return copies
