"""Memories in the form that search works on: columns, postings and unit vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server import pacing
from memoryd_server.analysis import traits, words
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.postings import Postings, Rows, Run, spread
from memoryd_server.analysis.words import Hashes
from memoryd_server.model import threads, times, vectors
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

# The columns that ranking reads.
_RANKED = ("key", "created", "thread", "traits", "length", "windows")


class Sheet(ABC):
    """A row for each memory. It holds hashes and numbers, and no text."""

    columns: dict[str, Column]
    words: Postings
    # The row that each vector belongs to. It never falls.
    owners: Column
    # Then a memory's row is also its vector's.
    one_vector_each: bool

    @abstractmethod
    def units(self, places: Rows) -> Floats:
        """The vectors at these places."""

    def __len__(self) -> int:
        return len(self.columns["key"].values)

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column].values

    def take(self, rows: Rows) -> dict[str, NDArray[Any]]:
        return {name: self.columns[name].values.take(rows, axis=0) for name in _RANKED}

    def vector_rows(self, rows: Rows) -> Rows:
        """Where the vectors of these rows are."""
        if self.one_vector_each:
            return rows
        first = self.owners.values.searchsorted(rows.astype(np.int32))
        return spread(first, self["windows"][rows])

    def similarity(self, rows: Rows, queries: Floats) -> NDArray[np.float64]:
        """The cosine of each row's best window to each unit vector, or NaN for want of either."""
        places = self.vector_rows(rows)
        if not (len(places) and len(queries)):
            return np.full((len(rows), max(len(queries), 1)), np.nan)
        best = cosines(self.units(places), queries)
        if not self.one_vector_each:
            windows = self["windows"][rows]
            having = windows.nonzero()[0]
            each, best = best, np.full((len(rows), len(queries)), np.nan)
            best[having] = np.maximum.reduceat(each, (windows.cumsum() - windows)[having])
        return best

    def word_counts(self, rows: Rows, wanted: Hashes) -> Floats:
        """How often each row has each word. The rows are distinct."""
        counts = np.zeros((len(rows), len(wanted)), np.float32)
        sizes, having, times_seen = self.words.gather(wanted)
        asked = np.zeros(len(self), bool)
        asked[rows] = True
        entries = asked.take(having).nonzero()[0]
        order = rows.argsort()
        places = order.take(rows.take(order).searchsorted(having.take(entries)))
        counts[places, sizes.cumsum().searchsorted(entries, "right")] = times_seen.take(entries)
        return counts


class Documents(Sheet):
    """Some memories, in the order given."""

    def __init__(self, records: Sequence[Record], chunks: words.Chunks | None = None) -> None:
        memories = [record.memory for record in records]
        word_hashes, word_rows = words.of_texts([memory.content for memory in memories], chunks)
        lengths = np.bincount(word_rows[word_hashes & words.FLAGS == 0], minlength=len(records))
        created = np.array(list(map(times.created, pacing.paced(memories))), np.int64)
        known = traits.of(memories, created, word_hashes, word_rows)
        if known[:, traits.HAS_SOURCE].any():
            source_hashes, source_rows = words.of_texts([memory.source for memory in memories])
            word_hashes = np.concatenate((word_hashes, words.in_source(source_hashes)))
            word_rows = np.concatenate((word_rows, source_rows))
        units, owners = unit_vectors(records)
        self.words = Postings(Run.counted(word_hashes, word_rows))
        self.vectors = Column(units)
        self.owners = Column(owners)
        self.columns = {
            "key": Column(np.array([record.key for record in records], np.int64)),
            "created": Column(created),
            "thread": Column(np.array(list(map(threads.of, memories)), np.int64)),
            "traits": Column(known),
            "length": Column(lengths.astype(np.float32)),
            "windows": Column(np.bincount(owners, minlength=len(records)).astype(np.int32)),
        }
        self.one_vector_each = bool((self["windows"] == 1).all())

    def units(self, places: Rows) -> Floats:
        return self.vectors.values.take(places, axis=0)


def cosines(units: Floats, queries: Floats) -> NDArray[np.float64]:
    # vecdot gives a row the same result wherever it stands, unlike a matrix product.
    return vectors.rounded(np.vecdot(units[:, None], queries))


def unit_vectors(records: Sequence[Record]) -> tuple[Floats, NDArray[np.int32]]:
    """Zero vectors are left out, since they are near to nothing."""
    each = [record.windows or vectors.of(record.memory) for record in pacing.paced(records)]
    owners = np.repeat(np.arange(len(each), dtype=np.int32), list(map(len, each)))
    if not len(owners):
        return np.empty((0, 0), np.float32), owners
    units = vectors.unit(np.array(list(chain.from_iterable(each))))
    useful = units.any(axis=1)
    return (units, owners) if useful.all() else (units[useful], owners[useful])
