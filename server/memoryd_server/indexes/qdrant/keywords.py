"""Words as payload, which is exact, and as sparse vectors, whose product bounds BM25 from above.

What a word is worth depends on the corpus's mean length, which is unknown when it is written. So
it is stored for several means. Worth is convex in 1 / mean, so the blend of the two that lie
around the true mean is never less than the true worth, and is close to it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.words import Hashes
from memoryd_server.indexes.qdrant.backend import IndexKind, Match, Payload, Sparse
from memoryd_server.ranking import bm25

LENGTH = "length"
_WORDS = "words"
_COUNTS = "counts"
INDEXES: dict[str, IndexKind] = {LENGTH: "lookup", _WORDS: "lookup"}

_MEANS = (1, 5, 15, 60, math.inf)
# Qdrant's dimensions have 32 bits. Words that share one only loosen the bound.
_SLOTS = 2**32 // len(_MEANS)
# Covers the rounding of Qdrant's 32-bit sums.
_MARGIN = 1.0001


def of_documents(documents: Documents) -> list[tuple[Payload, Sparse | None]]:
    run, lengths = documents.words.whole(), documents["length"]
    order = run.rows.argsort(kind="stable")
    words = run.hashes.repeat(np.diff(run.bounds))[order]
    rows, counts = run.rows[order], run.values[order]
    worth = np.stack([bm25.saturate(counts, lengths[rows], mean) for mean in _MEANS], axis=1)
    bounds = rows.searchsorted(np.arange(len(documents) + 1)).tolist()
    made = []
    for length, (start, end) in zip(lengths.tolist(), pairwise(bounds), strict=True):
        own = words[start:end]
        payload = {
            LENGTH: int(length),
            _WORDS: own.view(np.int64).tolist(),
            _COUNTS: dict(zip(_names(own), counts[start:end].tolist(), strict=True)),
        }
        made.append((payload, _sparse(own, worth[start:end]) if len(own) else None))
    return made


def holding(word: int) -> Match:
    return Match(_WORDS, [word - 2**64 if word >= 2**63 else word])


def ceiling(statistics: bm25.Statistics) -> Sparse:
    """A query whose product with a memory's vector is at least the memory's score."""
    knots = [-1 / mean for mean in _MEANS]
    blend = [np.interp(-1 / statistics.mean_length, knots, row) for row in np.eye(len(_MEANS))]
    return _sparse(statistics.words, np.outer(statistics.weights * _MARGIN, blend))


def scored_from(statistics: bm25.Statistics) -> list[str]:
    """The payload that `scores` needs."""
    return [LENGTH, *(f"{_COUNTS}.{name}" for name in _names(statistics.words))]


def scores(payloads: Sequence[Payload], statistics: bm25.Statistics) -> NDArray[Any]:
    names = _names(statistics.words)
    counts = [[payload.get(_COUNTS, {}).get(name, 0) for name in names] for payload in payloads]
    lengths = np.array([payload.get(LENGTH, 0) for payload in payloads], np.float32)
    return bm25.score(np.array(counts, np.float32).reshape(-1, len(names)), lengths, statistics)


def _names(words: Hashes) -> list[str]:
    return [f"w{word:x}" for word in words.tolist()]


def _sparse(words: Hashes, values: NDArray[Any]) -> Sparse:
    """`values` has a row for each word and a column for each mean."""
    slots = (words % np.uint64(_SLOTS)).astype(np.int64)
    dimensions = slots[:, None] * len(_MEANS) + np.arange(len(_MEANS))
    used = values > 0
    distinct, places = np.unique(dimensions[used], return_inverse=True)
    return Sparse(distinct.tolist(), np.bincount(places, values[used]).tolist())
