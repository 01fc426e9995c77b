"""Memories in the form that search works on: columns, postings and unit vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server import pacing
from memoryd_server.analysis import passages, postings, traits, words
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.postings import Postings, Rows, Run, spread
from memoryd_server.analysis.words import Hashes
from memoryd_server.model import threads, times, vectors
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

# The columns that ranking reads.
_RANKED = ("key", "created", "thread", "source", "traits", "length", "passages", "windows")
# A word has an entry for each passage that holds it. Its value is the passage's number, with the
# word's count in the lowest bits.
COUNT_BITS = 4
MOST_COUNT = 2**COUNT_BITS - 1


class WordEntries(NamedTuple):
    """Where some words stand in some memories."""

    # Positions among the memories and among the words that were asked for.
    memories: Rows
    words: Rows
    values: NDArray[np.uint16]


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

    def word_entries(self, rows: Rows, wanted: Hashes) -> WordEntries:
        """The rows are distinct."""
        sizes, having, values = self.words.gather(wanted)
        asked = np.zeros(len(self), bool)
        asked[rows] = True
        entries = asked.take(having).nonzero()[0]
        order = rows.argsort()
        places = order.take(rows.take(order).searchsorted(having.take(entries)))
        words = sizes.cumsum().searchsorted(entries, "right")
        return WordEntries(places, words, values.take(entries))


class Documents(Sheet):
    """Some memories, in the order given."""

    def __init__(self, records: Sequence[Record], chunks: words.Chunks | None = None) -> None:
        memories = [record.memory for record in records]
        sizes = np.array([passages.count(memory.content) for memory in memories], np.int32)
        # Each passage's memory, and each memory's first passage.
        passage_rows, firsts = np.arange(len(memories)).repeat(sizes), sizes.cumsum() - sizes
        texts = chain.from_iterable(passages.of(m.content) for m in pacing.paced(memories))
        hashes, places = words.of_texts(list(texts), chunks)
        rows = passage_rows.take(places)
        lengths = np.bincount(rows[hashes & words.FLAGS == 0], minlength=len(records))
        created = np.array(list(map(times.created, pacing.paced(memories))), np.int64)
        known = traits.of(memories, created, hashes, rows)
        # Tags are words of the first passage, which add nothing to its length.
        if any(tags := [" ".join(memory.tags) for memory in memories]):
            tag_hashes, tag_rows = words.of_texts(tags, chunks)
            places = np.concatenate((places, firsts.take(tag_rows)))
            order = places.argsort(kind="stable")
            hashes, places = np.concatenate((hashes, tag_hashes)).take(order), places.take(order)
        sources = [memory.source for memory in memories]
        if any(sources):
            source_hashes, source_rows = words.of_sources(sources)
            hashes = np.concatenate((hashes, source_hashes))
            places = np.concatenate((places, firsts.take(source_rows)))
        run = Run.counted(hashes, places, MOST_COUNT)
        if len(passage_rows) > len(memories):
            rows = passage_rows.take(run.rows).astype(np.int32)
            numbers = (run.rows - firsts.take(rows)).astype(np.uint16)
            run = Run(run.hashes, run.bounds, rows, numbers << COUNT_BITS | run.values)
        units, owners = unit_vectors(records)
        self.words = Postings(run)
        self.vectors = Column(units)
        self.owners = Column(owners)
        self.columns = {
            "key": Column(np.array([record.key for record in records], np.int64)),
            "created": Column(created),
            "thread": Column(np.array(list(map(threads.of, memories)), np.int64)),
            "source": Column(source_numbers(sources)),
            "traits": Column(known),
            "length": Column(lengths.astype(np.float32)),
            "passages": Column(sizes),
            "windows": Column(np.bincount(owners, minlength=len(records)).astype(np.int32)),
        }
        self.one_vector_each = bool((self["windows"] == 1).all())

    def units(self, places: Rows) -> Floats:
        return self.vectors.values.take(places, axis=0)


def source_numbers(sources: Sequence[str]) -> Hashes:
    """Letter case aside. 0 for no source."""
    distinct = [source for source in set(sources) if source]
    numbers = dict(zip(distinct, postings.hashes(map(str.casefold, distinct)), strict=True))
    return np.fromiter(map(numbers.get, sources, repeat(0)), np.uint64, len(sources))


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
