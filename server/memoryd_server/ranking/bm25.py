"""BM25, with Lucene's constants and its form of inverse document frequency."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.words import Hashes

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


class Statistics:
    """A query's words, weighed against the memories of the scopes being searched."""

    def __init__(self, words: Hashes, holders: NDArray[Any], count: int, total_length: float):
        """`holders` says how many of the `count` memories hold each word."""
        self.words, self.holders, self.count = words, holders, count
        self.weights = rarity(holders, count)
        self.mean_length = max(total_length / max(count, 1), 1.0)

    def with_words(self, words: Hashes, weights: NDArray[Any]) -> Self:
        """To search by the first of the words, with other weights."""
        other = object.__new__(type(self))
        other.words, other.holders, other.weights = words, self.holders[: len(words)], weights
        other.count, other.mean_length = self.count, self.mean_length
        return other


def rarity(holders: NDArray[Any], count: int) -> NDArray[Any]:
    weights: NDArray[Any] = np.log((count + 1) / (np.minimum(holders, count) + 0.5))
    return weights


def saturate(counts: NDArray[Any], lengths: NDArray[Any], mean_length: float) -> NDArray[Any]:
    """What a word's count in a text of some length is worth, before the word's own weight."""
    damping = lengths * (_SATURATION * _LENGTH_EFFECT / mean_length)
    damping += _SATURATION * (1 - _LENGTH_EFFECT)
    worth: NDArray[Any] = counts / (counts + damping)
    return worth


def score(counts: NDArray[Any], lengths: NDArray[Any], statistics: Statistics) -> NDArray[Any]:
    """`counts` has a row for each text and a column for each word."""
    worth = saturate(counts, lengths[:, None], statistics.mean_length)
    scores: NDArray[Any] = np.vecdot(worth, statistics.weights)
    return scores
