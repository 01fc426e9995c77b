"""The memories of one generation that pass one query."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.query import Query
from memoryd_server.analysis.words import Hashes
from memoryd_server.indexes.qdrant import ids, keywords
from memoryd_server.indexes.qdrant.backend import Descending, Hit, Search, Sparse
from memoryd_server.indexes.qdrant.census import Census
from memoryd_server.indexes.qdrant.points import CREATED
from memoryd_server.indexes.qdrant.view import View
from memoryd_server.model.records import Position
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.index import KeyArray, Moments
from memoryd_server.ranking import bm25, signals

_PAGE = 16_384
# How far past its limit a search looks for a better or an earlier memory.
_VECTOR_REACH = 1024
_KEYWORD_REACH = 65_536
# Qdrant takes the start of an order as a float, which is this coarse for the largest moments.
_FLOAT_STEP = 1024


class QdrantSelection:
    def __init__(self, view: View, census: Census, query: Query) -> None:
        self._view = view
        self._census = census
        self._filter = view.passing(query)

    @property
    def horizon(self) -> Position:
        return self._view.horizon

    def all(self) -> tuple[KeyArray, Moments]:
        view = self._view
        found = _dated(view.backend.scroll(view.generation.size, self._filter, [CREATED], _PAGE))
        view.prove()
        return found

    def newest(self, limit: int, until: int | None) -> tuple[KeyArray, Moments]:
        start = None if until is None else min(until + _FLOAT_STEP, 2**63 - _FLOAT_STEP)
        order = Descending(CREATED, start)
        # A page starts at the last memory of the one before, and at its neighbours in time.
        depth = limit + 16
        while True:
            hits = self._view.search(Search(self._filter, depth, order, [CREATED]))
            keys, created = _dated(hits)
            if until is not None:
                keys, created = keys[created <= until], created[created <= until]
            if len(keys) >= limit or len(hits) < depth:
                latest = created.argsort()[::-1][:limit]
                return keys[latest], created[latest]
            depth *= 4

    def nearest(self, vector: Floats, limit: int) -> KeyArray:
        if not self._view.generation.size:
            return np.empty(0, np.int64)

        def scores(hits: list[Hit]) -> NDArray[Any]:
            return np.array([hit.score for hit in hits])

        return self._best(vector, [], scores, limit, limit + 1, limit + _VECTOR_REACH)

    def statistics(self, corpus: Query, words: Hashes) -> bm25.Statistics:
        return self._census.statistics(self._view, corpus, words)

    def matching(self, statistics: bm25.Statistics, limit: int) -> KeyArray:
        order = keywords.ceiling(statistics)
        if not order.indices:
            return np.empty(0, np.int64)

        def scores(hits: list[Hit]) -> NDArray[Any]:
            found = keywords.scores([hit.payload for hit in hits], statistics)
            # Such a memory only shares a dimension with a word.
            return np.where(found > 0, found, -np.inf)

        fields = keywords.scored_from(statistics)
        return self._best(order, fields, scores, limit, 3 * limit + 16, limit + _KEYWORD_REACH)

    def signals(self, keys: KeyArray, vectors: Floats, words: bm25.Statistics | None) -> None:
        return None

    def _best(
        self,
        order: Floats | Sparse,
        fields: list[str],
        true_scores: Callable[[list[Hit]], NDArray[Any]],
        limit: int,
        depth: int,
        deepest: int,
    ) -> KeyArray:
        """Qdrant's score is at least the true one, so the last hit's bounds all that are unseen."""
        while True:
            hits = self._view.search(Search(self._filter, depth, order, fields))
            keys = np.array([ids.member(hit.id) for hit in hits], np.int64)
            scores = true_scores(hits)
            rows = signals.best(scores, keys, limit)
            if len(hits) < depth or depth >= deepest or scores[rows[-1]] > hits[-1].score:
                return keys.take(rows[scores[rows] > -np.inf])
            depth = min(depth * 4, deepest)


def _dated(hits: Iterable[Hit]) -> tuple[KeyArray, Moments]:
    pairs = ((ids.member(hit.id), hit.payload[CREATED]) for hit in hits)
    table: NDArray[Any] = np.fromiter(pairs, np.dtype((np.int64, 2)))
    return table[:, 0], table[:, 1]
