"""BM25, with Lucene's constants and its form of inverse document frequency."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.words import Hashes

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


class Statistics:
    """A query's words, weighed against the memories of the scopes being searched."""

    def __init__(self, words: Hashes, holders: NDArray[Any], count: int, total_length: float):
        """`holders` says how many of the `count` memories hold each word."""
        self.words = words
        self.weights = np.log1p((np.maximum(count - holders, 0) + 0.5) / (holders + 0.5))
        self.mean_length = max(total_length / max(count, 1), 1.0)


def saturate(counts: NDArray[Any], lengths: NDArray[Any], mean_length: float) -> NDArray[Any]:
    """What a word's count in a text of some length is worth, before the word's own weight."""
    damping = lengths * (_SATURATION * _LENGTH_EFFECT / mean_length)
    damping += _SATURATION * (1 - _LENGTH_EFFECT)
    worth: NDArray[Any] = counts / (counts + damping)
    return worth


def score(counts: NDArray[Any], lengths: NDArray[Any], statistics: Statistics) -> NDArray[Any]:
    """`counts` has a row for each text and a column for each word."""
    worth = saturate(counts, lengths[:, None], statistics.mean_length)
    scores: NDArray[Any] = (worth * statistics.weights).sum(axis=1)
    return scores
