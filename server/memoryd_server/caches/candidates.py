"""Caches the keys that a remote index proposes for a search, at one position of a space.

The engine corrects proposals from the log for all that changed after that revision, and reads the
memories from the store, so an entry cannot make an answer stale.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cachetools import TTLCache

from memoryd_server.analysis.query import Query, timeless
from memoryd_server.caches.arrays import ArrayCache
from memoryd_server.model.records import Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.index import Index, KeyArray, Selection
from memoryd_server.ranking.bm25 import Statistics


class CachedIndex:
    def __init__(self, index: Index, cache: ArrayCache, ttl: float) -> None:
        self._index, self._cache = index, cache
        self._dropped: TTLCache[int, None] = TTLCache(float("inf"), ttl)
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    @contextmanager
    def select(self, space: Space, query: Query) -> Iterator[Selection]:
        with self._lock:
            doubted = space.number in self._dropped
        with self._index.select(space, query) as selection:
            yield selection if doubted else _CachedSelection(selection, self._cache, space, query)

    def drop(self, number: int) -> None:
        """A repair rebuilds a space at the same revision, so its entries must run out unused."""
        self._index.drop(number)
        with self._lock:
            self._dropped[number] = None


class _CachedSelection:
    """Listing, counting, purging and verifying always ask the index itself."""

    def __init__(self, selection: Selection, cache: ArrayCache, space: Space, query: Query) -> None:
        self._selection, self._cache = selection, cache
        self._space, self._query = space, query

    def __getattr__(self, name: str) -> Any:
        return getattr(self._selection, name)

    def nearest(self, vector: Floats, limit: int) -> KeyArray:
        question = "nearest", vector.tobytes(), limit
        return self._recall(question, lambda: self._selection.nearest(vector, limit))

    def matching(self, statistics: Statistics, limit: int) -> KeyArray:
        words = statistics.words.tobytes(), statistics.weights.tobytes()
        question = "matching", words, float(statistics.mean_length), limit
        return self._recall(question, lambda: self._selection.matching(statistics, limit))

    def _recall(self, question: tuple[Any, ...], ask: Callable[[], KeyArray]) -> KeyArray:
        space = self._space
        # The engine drops candidates that have expired since, and refills.
        whole = space.number, space.position, space.model, timeless(self._query), question

        def exact() -> bool:
            """An index that is ahead shows writes which the database may yet lose."""
            return self._selection.horizon == space.position

        return self._cache.recall(space.tenant, whole, "<i8", lambda: [ask()], exact)[0]
