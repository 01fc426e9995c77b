"""BM25 over passages, with Lucene's constants and its form of inverse document frequency.

A memory scores as its best passage. A word is as rare as the memories that hold it are few.
"""

from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.documents import COUNT_BITS, MOST_COUNT, WordEntries
from memoryd_server.analysis.postings import Rows
from memoryd_server.analysis.words import Hashes
from memoryd_server.model.vectors import Floats

_SATURATION = 1.2
_LENGTH_EFFECT = 0.75


class Statistics:
    """A query's words, weighed against the memories of the scopes being searched."""

    def __init__(
        self,
        words: Hashes,
        holders: NDArray[Any],
        count: int,
        total_length: float,
        passages: int = 0,
    ) -> None:
        """`holders` says how many of the `count` memories hold each word.

        `passages` is how many they have together, if any has more than one.
        """
        self.words, self.holders, self.count = words, holders, count
        self.weights = rarity(holders, count)
        self.mean_length = max(total_length / max(passages, count, 1), 1.0)
        self.mean_memory_length = max(total_length / max(count, 1), 1.0)

    def with_weights(self, weights: NDArray[Any]) -> Self:
        """To search by the first of the words, with other weights."""
        other = copy(self)
        other.words, other.holders = self.words[: len(weights)], self.holders[: len(weights)]
        other.weights = weights
        return other


def rarity(holders: NDArray[Any], count: int) -> NDArray[Any]:
    weights: NDArray[Any] = np.log((count + 1) / (np.minimum(holders, count) + 0.5))
    return weights


def passage_length(lengths: NDArray[Any], passages: NDArray[Any]) -> NDArray[Any]:
    """A memory's passages are all about as long."""
    each: NDArray[Any] = np.divide(lengths, passages, dtype=np.float32)
    return each


def saturate(counts: NDArray[Any], lengths: NDArray[Any], mean_length: float) -> NDArray[Any]:
    """What a word's count in a passage of some length is worth, before the word's own weight."""
    damping = lengths * (_SATURATION * _LENGTH_EFFECT / mean_length)
    damping += _SATURATION * (1 - _LENGTH_EFFECT)
    worth: NDArray[Any] = counts / (counts + damping)
    return worth


def score(counts: NDArray[Any], lengths: NDArray[Any], statistics: Statistics) -> NDArray[Any]:
    """`counts` has a row for each passage and a column for each word."""
    worth = saturate(counts, lengths[:, None], statistics.mean_length)
    scores: NDArray[Any] = np.vecdot(worth, statistics.weights)
    return scores


def best_passages(
    entries: WordEntries, lengths: NDArray[Any], passages: NDArray[Any], statistics: Statistics
) -> tuple[Floats, Rows]:
    """For each memory, how often its best passage has each word, and that passage's number.

    A word of no weight counts wherever it stands.
    """
    memories, words, values = entries
    counts = np.zeros((len(lengths), len(statistics.words)), np.float32)
    best = np.zeros(len(lengths), np.intp)
    if len(values) and values.max() > MOST_COUNT:
        numbers, values = values >> COUNT_BITS, values & MOST_COUNT
        weights = statistics.weights.take(words)
        each = passage_length(lengths, passages).take(memories)
        worth = weights * saturate(values, each, statistics.mean_length)
        firsts = passages.cumsum() - passages
        totals = np.bincount(firsts.take(memories) + numbers, worth, passages.sum())
        highest = (totals == np.maximum.reduceat(totals, firsts).repeat(passages)).nonzero()[0]
        best = highest.take(highest.searchsorted(firsts)) - firsts
        kept = ((numbers == best.take(memories)) | (weights == 0)).nonzero()[0]
        memories, words, values = memories.take(kept), words.take(kept), values.take(kept)
    counts[memories, words] = values
    return counts, best
