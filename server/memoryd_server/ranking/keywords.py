"""A query's words, weighed against the memories of the scopes being searched."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import words
from memoryd_server.analysis.question import Question
from memoryd_server.ranking import bm25
from memoryd_server.ranking.signals import Signals

# What another form of a word is worth, beside the word as the query spells it.
_FORM = 0.7
_FULL_WORD = 6
_IDENTIFIER_LIFT = 10
# About the rarity of a word that one memory in a thousand holds.
_RARE = 7
# `coverage` counts as if there were so many more memories, which hold none of the words.
_UNSEEN_MEMORIES = 50
# And a date as a word of this rarity.
_DATE = 3.5


def looked_up(question: Question, hybrid: bool) -> words.Hashes:
    """The words, their other forms, and for hybrid search the same words in sources."""
    in_sources = [words.in_source(question.words)] if hybrid else []
    return np.concatenate((question.words, question.forms, *in_sources))


class Keywords:
    def __init__(
        self, question: Question, statistics: bm25.Statistics, hybrid: bool, foreign: float = 0
    ) -> None:
        """The statistics begin with those of the words that `looked_up` gives.

        `foreign` is how surely the query is in a language whose stop words are unknown.
        """
        self._question, self._count = question, statistics.count
        self._size = size = len(question.words)
        self._end = end = size + len(question.forms)
        holders, of_forms = statistics.holders[:size], statistics.holders[size:end]
        self._has_forms = bool(np.count_nonzero(of_forms))
        if self._has_forms:
            other = np.zeros(size)
            np.maximum.at(other, question.form_columns, of_forms)
            holders = np.where(holders, holders, other)
        # The columns of the words that are some memory's source.
        self.sources: list[int] = []
        if hybrid:
            in_source = statistics.holders[end : end + size]
            self.sources = in_source.nonzero()[0].tolist()
            # A speaker's name is as common as their messages, whether or not these start with it.
            holders = holders + in_source
        self.holders = holders
        self._emphasis = question.weights
        if foreign:
            # In every language the shortest words say least.
            short = np.maximum(1 - question.lengths / _FULL_WORD, 0) * (question.lengths > 0)
            self._emphasis = self._emphasis * (1 - foreign * short) ** 2
        self.rarity = bm25.rarity(holders, self._count) * self._emphasis

        self.weights, scale = self.rarity, 1.0
        if hybrid:
            # Among few memories no word can be rare, and a match must count all the same.
            few = max(_RARE / math.log(2 * self._count + 2), 1)
            # The root lies between trusting all queries' BM25 alike, and trusting longer ones more.
            scale = math.sqrt(few / max(self.rarity @ (holders > 0), 1e-9))
            self.weights = self.rarity * scale
        # The weight of all the words that some memory holds.
        self.total = max(float(self.weights @ (holders > 0)), 1e-9)

        columns = question.form_columns
        lifted = self.weights.copy()
        for identifier in question.identifiers if hybrid else ():
            lifted[identifier] = _IDENTIFIER_LIFT * self.weights[identifier]
        shared = np.zeros(len(columns))
        if self._has_forms:
            own = statistics.weights[size:end] * scale
            self._form_weights = _FORM * np.minimum(own, self.weights[columns]) * (of_forms > 0)
            # An index adds up a word's forms, where `match` takes the best.
            shared = self._form_weights / np.bincount(columns, of_forms > 0).clip(1)[columns]
        weights = np.concatenate((lifted, shared, np.zeros(size * hybrid)))
        # For an index to find candidates by, and to choose and count each one's best passage by.
        self.proposing = statistics.with_weights(weights[: end if self._has_forms else size])
        self.measuring = statistics.with_weights(weights)

    def match(self, signals: Signals) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each candidate's BM25 score, and the weight that it holds of each word."""
        counts = signals["word_counts"][:, : self._end if self._has_forms else self._size]
        lengths = bm25.passage_length(signals["length"], signals["passages"])
        worth = bm25.saturate(counts, lengths[:, None], self.proposing.mean_length)
        held = np.sign(counts)
        if not self._has_forms:
            return np.vecdot(worth, self.weights), held * self.weights
        return self._best_forms(worth).sum(axis=1), self._best_forms(held)

    def in_source(self, signals: Signals) -> NDArray[Any]:
        return signals["word_counts"][:, self._end :]

    def coverage(self, held: NDArray[Any], date: NDArray[Any] | None = None) -> NDArray[Any]:
        """The share of the query that each candidate holds, counting words that none holds.

        The query's dates count as one word, which is held by saying them or by fitting them.
        """
        weights = bm25.rarity(self.holders, self._count + _UNSEEN_MEMORIES) * self._emphasis
        has, covered, total = held > 0, np.zeros(len(held)), 0.0
        if date is not None:
            if (of_dates := self._question.of_dates).any():
                date = np.maximum(date, has[:, of_dates].mean(axis=1))
            weights, covered, total = weights * ~of_dates, _DATE * date, _DATE
        shares: NDArray[Any] = (has @ weights + covered) / max(weights.sum() + total, 1e-9)
        return shares

    def _best_forms(self, values: NDArray[Any]) -> NDArray[Any]:
        best: NDArray[Any] = values[:, : self._size] * self.weights
        others = values[:, self._size :] * self._form_weights
        np.maximum.at(best.T, self._question.form_columns, others.T)
        return best
