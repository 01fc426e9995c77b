"""Answers a search's questions from a table."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from memoryd_server.analysis.documents import COUNT_BITS, MOST_COUNT
from memoryd_server.analysis.postings import Rows, starts
from memoryd_server.analysis.query import Query
from memoryd_server.analysis.words import Hashes
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.embedded import scan
from memoryd_server.indexes.embedded.masks import Chosen
from memoryd_server.indexes.embedded.shelf import Shelf
from memoryd_server.indexes.embedded.table import Table
from memoryd_server.model.records import Position
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.index import KeyArray, Moments
from memoryd_server.ranking import bm25, signals

P = ParamSpec("P")
T = TypeVar("T")

_NO_KEYS = np.empty(0, np.int64)


def _locked(
    method: Callable[Concatenate["EmbeddedSelection", P], T],
) -> Callable[Concatenate["EmbeddedSelection", P], T]:
    """The lock is free between a selection's calls, so that none holds it over a store's read."""

    def call(self: "EmbeddedSelection", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        table = self._shelf.table
        with table.lock:
            if self._shelf.position is None:
                raise Unavailable("the space's index is being rebuilt")
            if self._version != table.version or self._table is not table:
                self._chosen = table.masks.passing(table, self._query)
                self._table, self._version, self._nearest = table, table.version, None
            return method(self, *arguments, **keywords)

    return call


class EmbeddedSelection:
    _table: Table
    _chosen: Chosen

    def __init__(self, shelf: Shelf, query: Query) -> None:
        self._shelf = shelf
        self._query = query
        self._version = -1
        # The last answer of `nearest`, with its rows, for as long as the table stays the same.
        self._nearest: tuple[KeyArray, Rows] | None = None

    def __enter__(self) -> "EmbeddedSelection":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @property
    def horizon(self) -> Position:
        return self._shelf.horizon

    @_locked
    def all(self) -> tuple[KeyArray, Moments]:
        rows = self._chosen.rows
        return self._table["key"].take(rows), self._table["created"].take(rows)

    @_locked
    def newest(self, limit: int, until: int | None) -> tuple[KeyArray, Moments]:
        rows = self._chosen.rows
        created = self._table["created"].take(rows)
        if until is not None:
            early = created <= until
            rows, created = rows.compress(early), created.compress(early)
        if len(rows) > limit:
            latest = created.argpartition(-limit)[-limit:]
            rows, created = rows.take(latest), created.take(latest)
        return self._table["key"].take(rows), created

    @_locked
    def nearest(self, vector: Floats, limit: int) -> KeyArray:
        table, allowed = self._table, self._chosen
        owners = table.owners.values
        if not table.one_vector_each:
            allowed.by_vector = allowed.by_vector or Chosen(allowed.mask.take(owners), len(owners))
            allowed = allowed.by_vector
        if not allowed.count:
            return _NO_KEYS
        # Long memories may fill the top with their own windows.
        depth = limit if table.one_vector_each else 2 * limit
        while True:
            if table.scan:
                found, scores = table.scan.nearest(table.vectors, allowed, vector, depth)
            else:
                found, scores = scan.exactly(table.vectors, allowed, vector)
            keys: KeyArray = table["key"].take(found if table.one_vector_each else owners[found])
            best = signals.best(scores, keys, depth)
            keys = keys.take(best)
            if table.one_vector_each:
                self._nearest = keys, found.take(best)
                return keys
            distinct = keys[np.sort(np.unique(keys, return_index=True)[1])]
            if len(distinct) >= limit or len(keys) < depth:
                return distinct[:limit]
            depth *= 4

    @_locked
    def statistics(self, corpus: Query, words: Hashes) -> bm25.Statistics:
        table = self._table
        among = self._chosen if corpus == self._query else table.masks.passing(table, corpus)
        holders, rows, _ = table.words.gather(words)
        if not (among.everything and table.one_passage_each):
            ends = holders.cumsum()
            counted = among.mask.take(rows)
            if not table.one_passage_each:
                # A memory has an entry for each passage, and they stand together.
                first = starts(rows)
                first[(ends - holders).compress(holders > 0)] = True
                counted &= first
            inside = counted.nonzero()[0]
            holders = inside.searchsorted(ends) - inside.searchsorted(ends - holders)
        if among.size is None:
            if among.count * 2 < len(table):
                among.size = table.size_of(among.rows)
            else:
                among.size = table.size - table.size_of((table["alive"] > among.mask).nonzero()[0])
        length, passages = among.size.tolist()
        return bm25.Statistics(words, holders.astype(float), among.count, length, int(passages))

    @_locked
    def matching(self, statistics: bm25.Statistics, limit: int) -> KeyArray:
        table = self._table
        sizes, holders, values = table.words.gather(statistics.words)
        weights = statistics.weights.repeat(sizes)
        if not self._chosen.everything:
            selected = self._chosen.mask.take(holders).nonzero()[0]
            holders, values, weights = (each.take(selected) for each in (holders, values, weights))
        if not len(holders):
            return _NO_KEYS
        lengths, places, room = table["length"].take(holders), holders, len(table)
        if not table.one_passage_each:
            passages, ends = table["passages"].take(holders), table.passage_ends.values
            lengths, room = bm25.passage_length(lengths, passages), ends[-1]
            places = ends.take(holders) - passages + (values >> COUNT_BITS)
            values = values & MOST_COUNT
        weights *= bm25.saturate(values, lengths, statistics.mean_length)
        # Only the passages that hold a word are cleared, or read.
        totals = np.empty(room)
        totals[places] = 0
        np.add.at(totals, places, weights)
        scores = totals.take(places)
        # A passage comes once for each of its words, and a row may have many passages.
        enough = limit * len(statistics.words)
        while True:
            rows, best = holders, scores
            if len(scores) > enough:
                high = (scores >= np.partition(scores, -enough)[-enough]).nonzero()[0]
                rows, best = holders.take(high), scores.take(high)
            order = rows.argsort()
            firsts = starts(rows.take(order)).nonzero()[0]
            if len(firsts) >= limit or len(rows) == len(holders):
                break
            enough *= 4
        keys: KeyArray = table["key"].take(rows.take(order.take(firsts)))
        return keys.take(signals.best(np.maximum.reduceat(best.take(order), firsts), keys, limit))

    @_locked
    def signals(
        self, keys: KeyArray, vectors: Floats, words: bm25.Statistics | None
    ) -> signals.Signals:
        if self._nearest and self._nearest[0] is keys:
            return signals.measure(self._table, self._nearest[1], vectors, words)
        rows = self._table.rows(keys)
        if not self._chosen.everything:
            rows = rows.compress(self._chosen.mask.take(rows))
        return signals.measure(self._table, rows, vectors, words)
