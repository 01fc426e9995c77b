"""Exact keyword statistics, counted in Qdrant and kept until the space changes."""

import threading
from typing import Any

import numpy as np
import xxhash

from memoryd_server.analysis import query
from memoryd_server.analysis.query import Query
from memoryd_server.analysis.words import Hashes
from memoryd_server.indexes.qdrant import keywords
from memoryd_server.indexes.qdrant.backend import Search, tally
from memoryd_server.indexes.qdrant.generations import Generation
from memoryd_server.indexes.qdrant.view import View
from memoryd_server.ranking import bm25

_MOST_SPACES = 128
_MOST_COUNTS = 4096

# By corpus and word, its holders. With no word, the corpus's count, total length and passages.
_Counts = dict[tuple[int, int | None], Any]


class Census:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spaces: dict[int, tuple[Generation, _Counts]] = {}

    def statistics(self, view: View, corpus: Query, words: Hashes) -> bm25.Statistics:
        corpus, size = _simplest(view, corpus), view.generation.size
        name = xxhash.xxh3_128_intdigest(repr(corpus).encode())
        kept = self._kept(view.generation)
        new: _Counts = {}
        if (name, None) not in kept:
            sizes = tally(view.backend, size, keywords.SIZE, view.passing(corpus), exact=True)
            having = np.fromiter(sizes.values(), np.int64)
            lengths, passages = keywords.length_and_passages(sizes)
            new[name, None] = int(having.sum()), float(having @ lengths), int(having @ passages)
        if unknown := [word for word in words.tolist() if (name, word) not in kept]:
            filters = [view.passing(corpus, keywords.holding(word)) for word in unknown]
            for word, count in zip(unknown, view.backend.count(size, filters), strict=True):
                new[name, word] = count
        if new:
            view.prove()
            kept.update(new)
        holders = np.array([kept[name, word] for word in words.tolist()], np.float64)
        return bm25.Statistics(words, holders, *kept[name, None])

    def forget(self, number: int) -> None:
        with self._lock:
            self._spaces.pop(number, None)

    def _kept(self, generation: Generation) -> _Counts:
        with self._lock:
            counted_at, counts = self._spaces.pop(generation.number, (generation, {}))
            if counted_at != generation or len(counts) > _MOST_COUNTS:
                counts = {}
            self._spaces[generation.number] = generation, counts
            if len(self._spaces) > _MOST_SPACES:
                del self._spaces[next(iter(self._spaces))]
            return counts


def _simplest(view: View, corpus: Query) -> Query:
    """Without the ranges that exclude nothing. That of expiry is another at each call."""

    def idle(part: Query) -> bool:
        if not (isinstance(part, query.Not) and isinstance(part.part, query.Range)):
            return False
        return not view.search(Search(view.passing(part.part), 1))

    parts = corpus.parts if isinstance(corpus, query.And) else (corpus,)
    return query.all_of(*(part for part in parts if not idle(part)))
