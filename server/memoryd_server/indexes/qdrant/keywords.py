"""Words as payload, which is exact, and as sparse vectors, whose product bounds BM25 from above.

What a word is worth depends on the corpus's mean length, which is unknown when it is written. So
it is stored for several means. Worth is convex in 1 / mean, so the blend of the two that lie
around the true mean is never less than the true worth, and is close to it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.documents import COUNT_BITS, MOST_COUNT, Documents, WordEntries
from memoryd_server.analysis.postings import starts
from memoryd_server.analysis.words import Hashes
from memoryd_server.indexes.qdrant.backend import IndexKind, Match, Payload, Sparse
from memoryd_server.ranking import bm25

# A memory's length and its number of passages in one integer, so that one facet counts both.
SIZE = "size"
_MOST_PASSAGES = 2 ** (16 - COUNT_BITS)
_WORDS = "words"
# For each word, the values of its entries.
_ENTRIES = "entries"
INDEXES: dict[str, IndexKind] = {SIZE: "lookup", _WORDS: "lookup"}

_MEANS = (1, 5, 15, 60, math.inf)
# Qdrant's dimensions have 32 bits. Words that share one only loosen the bound.
_SLOTS = 2**32 // len(_MEANS)
# Covers the rounding of Qdrant's 32-bit sums.
_MARGIN = 1.0001


def of_documents(documents: Documents) -> list[tuple[Payload, Sparse | None]]:
    """A word's worth in the sparse vector is the highest that it has in any passage."""
    run, passages = documents.words.whole(), documents["passages"]
    order = run.rows.argsort(kind="stable")
    words = run.hashes.repeat(np.diff(run.bounds))[order]
    rows, values = run.rows[order], run.values[order]
    firsts = (starts(words) | starts(rows)).nonzero()[0]
    entries = list(map(values.tolist().__getitem__, map(slice, firsts, [*firsts[1:], None])))
    words, rows = words[firsts], rows[firsts]
    counts = np.maximum.reduceat(values & MOST_COUNT, firsts) if len(firsts) else values
    lengths = bm25.passage_length(documents["length"], passages)[rows]
    worth = np.stack([bm25.saturate(counts, lengths, mean) for mean in _MEANS], axis=1)
    bounds = rows.searchsorted(np.arange(len(documents) + 1)).tolist()
    sizes = documents["length"].astype(np.int64) * _MOST_PASSAGES + passages
    made = []
    for size, (start, end) in zip(sizes.tolist(), pairwise(bounds), strict=True):
        own = words[start:end]
        payload = {
            SIZE: size,
            _WORDS: own.view(np.int64).tolist(),
            _ENTRIES: dict(zip(_names(own), entries[start:end], strict=True)),
        }
        made.append((payload, _sparse(own, worth[start:end]) if len(own) else None))
    return made


def length_and_passages(sizes: Iterable[int]) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.divmod(np.fromiter(sizes, np.int64), _MOST_PASSAGES)


def holding(word: int) -> Match:
    return Match(_WORDS, [word - 2**64 if word >= 2**63 else word])


def ceiling(statistics: bm25.Statistics) -> Sparse:
    """A query whose product with a memory's vector is at least the memory's score."""
    knots = [-1 / mean for mean in _MEANS]
    blend = [np.interp(-1 / statistics.mean_length, knots, row) for row in np.eye(len(_MEANS))]
    return _sparse(statistics.words, np.outer(statistics.weights * _MARGIN, blend))


def scored_from(statistics: bm25.Statistics) -> list[str]:
    """The payload that `scores` needs."""
    return [SIZE, *(f"{_ENTRIES}.{name}" for name in _names(statistics.words))]


def scores(payloads: Sequence[Payload], statistics: bm25.Statistics) -> NDArray[Any]:
    column = {name: place for place, name in enumerate(_names(statistics.words))}
    found = [
        (row, column[name], value)
        for row, payload in enumerate(payloads)
        for name, values in payload.get(_ENTRIES, {}).items()
        if name in column
        for value in values
    ]
    rows, words, values = np.array(found, np.intp).reshape(-1, 3).T
    lengths, passages = length_and_passages(payload.get(SIZE, 1) for payload in payloads)
    entries = WordEntries(rows, words, values.astype(np.uint16))
    counts, _ = bm25.best_passages(entries, lengths, passages, statistics)
    return bm25.score(counts, bm25.passage_length(lengths, passages), statistics)


def _names(words: Hashes) -> list[str]:
    return [f"w{word:x}" for word in words.tolist()]


def _sparse(words: Hashes, values: NDArray[Any]) -> Sparse:
    """`values` has a row for each word and a column for each mean."""
    slots = (words % np.uint64(_SLOTS)).astype(np.int64)
    dimensions = slots[:, None] * len(_MEANS) + np.arange(len(_MEANS))
    used = values > 0
    distinct, places = np.unique(dimensions[used], return_inverse=True)
    return Sparse(distinct.tolist(), np.bincount(places, values[used]).tolist())
