"""The embedded index: each space in this process's memory, built from the store at start."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from memoryd_server.analysis import postings, query
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.postings import Rows
from memoryd_server.analysis.query import Mask, Query
from memoryd_server.analysis.words import Chunks, Hashes
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.fields import Fields
from memoryd_server.indexes.scan import Scan
from memoryd_server.model.records import Record, Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.index import KeyArray, Moments, Selection
from memoryd_server.ranking import bm25, signals
from memoryd_server.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

# Replaced rows are dropped once they are this share of all, so searches never wade through many.
_MOST_DEAD = 0.2
_FEW_DEAD = 64
_KEPT_MASKS = 8
_IMPORT_ROWS = 100
_MOST_CHUNKS = 200_000


class EmbeddedIndex:
    def __init__(self, settings: Settings, store_identity: str) -> None:
        self._folder = settings.data
        self._shelves: dict[int, _Shelf] = {}
        # The words that the latest import has met, until its space next loses any text.
        self._chunks: dict[int, Chunks] = {}

    def position(self, space: Space) -> int | None:
        shelf = self._shelves.get(space.number)
        return shelf.position if shelf else None

    def apply(
        self, space: Space, revision: int, records: Sequence[Record], removed: Sequence[int]
    ) -> None:
        chunks = self._chunks.pop(space.number, None) or Chunks()
        shelf, fields = self._shelf(space), Fields(records)
        documents = Documents(records, chunks=chunks)
        with shelf.lock:
            try:
                erased = shelf.apply(documents, fields, np.array(removed, np.int64))
                if not erased and len(records) >= _IMPORT_ROWS and len(chunks) < _MOST_CHUNKS:
                    self._chunks = {space.number: chunks}
            except BaseException:
                # Half a change cannot be undone, but the space can be built again.
                shelf.position = None
                self.drop(space.number)
                raise

    def advance(self, space: Space, revision: int) -> None:
        shelf = self._shelf(space)
        shelf.position = revision if shelf.position is None else max(shelf.position, revision)

    @contextmanager
    def select(self, space: Space, query: Query) -> Iterator[Selection]:
        shelf = self._shelf(space)
        if shelf.position is None or shelf.position < space.revision:
            raise Unavailable("the space's index is being rebuilt")
        yield _Selection(shelf, query)

    def spaces(self) -> list[int]:
        return list(self._shelves)

    def drop(self, number: int) -> None:
        self._shelves.pop(number, None)
        self._chunks.pop(number, None)

    def check(self) -> None:
        pass

    def close(self) -> None:
        self._shelves.clear()

    def _shelf(self, space: Space) -> "_Shelf":
        return self._shelves.get(space.number) or self._shelves.setdefault(
            space.number, _Shelf(self._folder)
        )


class _Shelf:
    """One space. A change adds rows and marks the old ones dead."""

    def __init__(self, folder: Path) -> None:
        self.lock = threading.Lock()
        self.position: int | None = None
        self.version = 0
        self.documents = Documents([], folder)
        self.scan = Scan()
        self._fields = Fields([])
        self._alive = Column(np.empty(0, bool))
        self._dead = 0
        # Recent queries' answers, which hold until the next change while nothing can expire.
        self._masks: dict[object, Mask] = {}
        # Every key, rising, and its latest row. New keys are higher than all before them.
        self._keys = Column(np.empty(0, np.int64))
        self._rows = Column(np.empty(0, np.int32))

    def rows(self, keys: KeyArray) -> Rows:
        """Of those keys that are alive."""
        rows: Rows = self._rows.values[self._places(keys)]
        return rows.compress(self._alive.values[rows])

    def _places(self, keys: KeyArray) -> Rows:
        known = self._keys.values
        if not len(known):
            return np.empty(0, np.int64)
        places = known.searchsorted(keys)
        return places.compress(known.take(places, mode="clip") == keys)

    def passing(self, test: Query) -> Mask:
        """The mask may be shared, and must not be changed."""
        name = query.timeless(test)
        if (mask := self._masks.get(name)) is None:
            mask = query.evaluate(test, len(self.documents), self._leaf)
            mask &= self._alive.values
            if not self._fields.expiring():
                if len(self._masks) == _KEPT_MASKS:
                    del self._masks[next(iter(self._masks))]
                self._masks[name] = mask
        return mask

    def _leaf(self, test: query.Leaf) -> Mask:
        if isinstance(test, query.Terms | query.Range):
            return self._fields.having(test, len(self.documents))
        assert isinstance(test, query.Keys)
        mask = np.zeros(len(self.documents), bool)
        mask[self.rows(np.array(test.keys, np.int64))] = True
        return mask

    def apply(self, documents: Documents, fields: Fields, removed: KeyArray) -> bool:
        """Returns whether any memory was replaced or removed."""
        self.version += 1
        self._masks.clear()
        keys, first = documents["key"], len(self.documents)
        dying = self.rows(np.concatenate((keys, removed)))
        self._alive.values[dying] = False
        self._dead += len(dying)
        self._wipe_vectors(dying)

        places = self._places(keys)
        rows = np.arange(first, first + len(keys), dtype=np.int32)
        self._rows.values[places] = rows[: len(places)]
        self._keys.extend(keys[len(places) :])
        self._rows.extend(rows[len(places) :])
        self._alive.extend(np.ones(len(keys), bool))
        self.documents.extend(documents)
        self._fields.extend(fields, first)

        if self._dead > _FEW_DEAD + _MOST_DEAD * len(self.documents):
            self._compact()
        self.scan.follow(self.documents.vectors.values)
        return len(dying) > 0

    def _wipe_vectors(self, rows: Rows) -> None:
        """Vectors give their text away, and may be in a file."""
        if not len(rows):
            return
        vectors, places = self.documents.vectors, np.sort(self.documents.vector_rows(rows))
        for run in np.split(places, (np.diff(places) != 1).nonzero()[0] + 1):
            if len(run):
                vectors.put(run[0], np.zeros((len(run), vectors.values.shape[1]), np.float32))

    def _compact(self) -> None:
        kept = self._alive.values
        self.documents.keep(kept)
        self._fields.keep(kept)
        order = self.documents["key"].argsort()
        self._keys = Column(self.documents["key"][order])
        self._rows = Column(order.astype(np.int32))
        self._alive = Column(np.ones(len(order), bool))
        self._dead = 0
        self.scan = Scan.in_background(self.documents.vectors.values)


def _locked(
    method: Callable[Concatenate["_Selection", P], T],
) -> Callable[Concatenate["_Selection", P], T]:
    """The lock is free between a selection's calls, so that none holds it over a store's read."""

    def call(self: "_Selection", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        shelf = self._shelf
        with shelf.lock:
            if shelf.position is None:
                raise Unavailable("the space's index is being rebuilt")
            if self._version != shelf.version:
                self._mask, self._version = shelf.passing(self._query), shelf.version
            return method(self, *arguments, **keywords)

    return call


class _Selection:
    _mask: Mask

    def __init__(self, shelf: _Shelf, query: Query) -> None:
        self._shelf = shelf
        self._documents = shelf.documents
        self._query = query
        self._version = -1

    @_locked
    def all(self) -> tuple[KeyArray, Moments]:
        return self._documents["key"][self._mask], self._documents["created"][self._mask]

    @_locked
    def newest(self, limit: int, until: int | None) -> tuple[KeyArray, Moments]:
        created = self._documents["created"]
        rows = (self._mask if until is None else self._mask & (created <= until)).nonzero()[0]
        if len(rows) > limit:
            rows = rows[created[rows].argpartition(-limit)[-limit:]]
        return self._documents["key"][rows], created[rows]

    @_locked
    def nearest(self, vector: Floats, limit: int) -> KeyArray:
        documents = self._documents
        owners, matrix = documents.owners.values, documents.vectors.values
        if not len(owners):
            return np.empty(0, np.int64)
        allowed = self._mask if documents.one_vector_each else self._mask[owners]
        # Long memories may fill the top with their own windows.
        depth = limit
        while True:
            found, scores = self._shelf.scan.nearest(matrix, allowed, vector, depth)
            keys: KeyArray = documents["key"][owners[found]]
            keys = keys[signals.best(scores, keys, depth)]
            if documents.one_vector_each:
                return keys
            distinct = keys[np.sort(np.unique(keys, return_index=True)[1])]
            if len(distinct) >= limit or len(keys) < depth:
                return distinct[:limit]
            depth *= 4

    @_locked
    def statistics(self, corpus: Query, words: Hashes) -> bm25.Statistics:
        mask = self._mask if corpus == self._query else self._shelf.passing(corpus)
        holders = np.zeros(len(words))
        for word, rows, _ in self._documents.words.find(words):
            holders[word] += np.count_nonzero(mask.take(rows))
        total = self._documents["length"] @ mask.astype(np.float32)
        return bm25.Statistics(words, holders, int(np.count_nonzero(mask)), float(total))

    @_locked
    def matching(self, statistics: bm25.Statistics, limit: int) -> KeyArray:
        documents = self._documents
        pieces = list(documents.words.find(statistics.words))
        if not pieces:
            return np.empty(0, np.int64)
        words, rows, counts = zip(*pieces, strict=True)
        weights = statistics.weights[list(words)].repeat(list(map(len, rows)))
        holders = np.concatenate(rows)
        selected = self._mask[holders]
        holders = holders[selected]
        worth = bm25.saturate(
            np.concatenate(counts)[selected], documents["length"][holders], statistics.mean_length
        )
        totals = np.zeros(len(documents))
        np.add.at(totals, holders, worth * weights[selected])
        # A row comes once for each of its words, so this many entries hold enough distinct rows.
        enough = limit * len(statistics.words)
        if len(holders) > enough:
            scores = totals.take(holders)
            holders = holders[scores >= np.partition(scores, -enough)[-enough]]
        holders.sort()
        holders = holders[postings.starts(holders)]
        keys: KeyArray = documents["key"][holders]
        return keys[signals.best(totals[holders], keys, limit)]

    @_locked
    def signals(self, keys: KeyArray, vectors: Floats, words: Hashes | None) -> signals.Signals:
        rows = self._shelf.rows(keys)
        return signals.measure(self._documents, rows[self._mask[rows]], vectors, words)
