"""Hybrid ranking: a weighted sum of signals, in log-odds that a memory is what was asked for.

docs/ranking.md gives what each signal adds, and `make fit-ranking` fits the weights.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import dates, traits
from memoryd_server.analysis.question import Question
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking import bm25, context
from memoryd_server.ranking.signals import Signals

WEIGHTS = {
    # Cosine, in standard deviations of the candidates, so that no model's scale matters.
    "meaning": 0.6,
    # One thought is split over several messages.
    "meaning_near": 0.3,
    # A topic is named once, and the details follow.
    "meaning_wide": 0.7,
    # BM25.
    "words": 0.7,
    # The query's words that the context holds: they are spread over several messages.
    "words_near": 0.45,
    "words_wide": 0.6,
    # A reply seldom repeats the words of its question.
    "answer": 0.4,
    # People mostly tell their own facts.
    "source": 2.5,
    # It was written in, or speaks of, a period that the query names.
    "date": 4.4,
    # A question about time wants a text that gives one.
    "when": 2.3,
    # In a thread, these three tell substance from small talk.
    "length": 0.5,
    "specific": 1.0,
    "personal": 0.6,
    # Not fitted. A memory outside any thread was saved on purpose, and has no context to gain from.
    "standalone": 2.5,
    # Not fitted. An exact identifier, or all of a very short query, must outweigh the rest.
    "identifier": 12.0,
}
# About what parts a clear match from an average candidate.
SCALE = 10.0

# Things are told after they happen more often than before.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_YEAR_DAYS = 365.2425
# Differences in cosine below this are noise, however alike the candidates are.
_LEAST_SPREAD = 0.05
# With fewer candidates in threads than this there is little small talk to sift, and the signs of
# substance fade, so that relevance decides.
_CROWD = 64
# A message that is closer than this mostly repeats the query's words, which `words` counts.
_CLOSE_ENOUGH = 2
# A context counts a word that it holds as 1, where BM25 gives about half that.
_WHOLE_WORD = 2
_IDENTIFIER_LIFT = 10


class Fusion:
    """One question, weighed against the memories of the scopes being searched."""

    def __init__(self, question: Question, statistics: bm25.Statistics) -> None:
        """The statistics are of the question's words, then of the same words in sources."""
        self._question = question
        self._size = size = len(question.words)
        in_text, in_source = statistics.holders[:size], statistics.holders[size:]
        self._names = in_source.nonzero()[0].tolist()
        # A speaker's name is as common as their messages, whether or not these start with it.
        holders = np.minimum(in_text + in_source, statistics.count)
        self._rarity = bm25.rarity(holders, statistics.count) * question.weights
        # The root lies between trusting all queries' BM25 alike, and trusting longer ones more.
        total = max(self._rarity @ (holders > 0), 1e-9)
        self._weights = self._rarity / math.sqrt(total)
        self._statistics = statistics.with_words(question.words, self._weights)
        # For the index's keyword search, which must not miss an identifier.
        self.proposing = self._statistics
        if question.identifiers:
            lifted = self._weights.copy()
            for columns in question.identifiers:
                lifted[columns] = _IDENTIFIER_LIFT * self._weights[columns]
            self.proposing = statistics.with_words(question.words, lifted)

    def focus(self, pieces: Floats) -> Floats | None:
        """A query vector in which rare words count most, from a vector for each of its pieces.

        The plain mean is mostly the question's frame and the names in it.
        """
        rarity = self._rarity.tolist()
        weights = [max(map(rarity.__getitem__, at), default=0) for at in self._question.piece_words]
        vector: Floats = np.array(weights, np.float32) @ pieces
        length = math.sqrt(vector @ vector)
        return vector / length if length else None

    def promise(self, signals: Signals) -> NDArray[Any]:
        """Which candidates are worth reading in context. Rough weights do for that."""
        meaning, words, date = self._alone(signals)
        promise: NDArray[Any] = meaning + 2 * words + 4 * date
        return promise

    def values(self, signals: Signals) -> NDArray[Any]:
        """A row for each of WEIGHTS. The candidates are in the order that `context.Line` needs."""
        table = np.zeros((len(WEIGHTS), len(signals["key"])))
        value = dict(zip(WEIGHTS, table, strict=True))
        meaning, words, value["date"][:] = self._alone(signals)
        counts, known = signals["word_counts"][:, : self._size], signals["traits"]
        # A memory outside any thread is its own context.
        value["meaning"][:] = value["meaning_near"][:] = value["meaning_wide"][:] = meaning
        value["words"][:] = words
        value["words_near"][:] = value["words_wide"][:] = words * _WHOLE_WORD
        if self._question.asks_when:
            value["when"][:] = known[:, traits.DATED]
        if np.count_nonzero(signals["thread"]):
            self._in_threads(signals, value)

        in_source = signals["word_counts"][:, self._size :]
        if self._names:
            named = value["source"]
            for name in self._names:
                # A memory with no source counts if its text holds the name.
                held = np.where(known[:, traits.HAS_SOURCE], in_source[:, name], counts[:, name])
                named += held > 0
            if len(self._names) > 1:
                named /= max(named.max(), 1)
        for columns in self._question.identifiers:
            whole = (counts[:, columns] + in_source[:, columns]).min(axis=1) > 0
            value["identifier"] += whole / math.sqrt(max(whole.sum(), 1))
        return table

    def _alone(self, signals: Signals) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        counts = signals["word_counts"][:, : self._size]
        words = bm25.score(counts, signals["length"], self._statistics)
        return _standard(signals["similarity"][:, -1]), words, self._dates(signals)

    def _dates(self, signals: Signals) -> NDArray[Any]:
        fit = np.zeros(len(signals["key"]))
        for period in self._question.periods:
            day, known = signals["created"] / dates.DAY, signals["traits"]
            years = np.rint((day - (period.first + period.after) / 2) / _YEAR_DAYS)
            shift = years * (_YEAR_DAYS if period.any_year else 0)
            first, after = period.first + shift, period.after + shift
            outside = np.minimum((day - first) / _DAYS_BEFORE, (after - day) / _DAYS_AFTER)
            own_first, own_after = known[:, traits.FIRST_DAY], known[:, traits.AFTER_DAY]
            overlap = np.maximum(np.minimum(own_after, after) - np.maximum(own_first, first), 0)
            spoken = np.sqrt(overlap / (own_after - own_first))
            fit = np.maximum(fit, np.maximum(np.exp(np.minimum(outside, 0)), spoken))
        return fit

    def _in_threads(self, signals: Signals, value: dict[str, NDArray[Any]]) -> None:
        line, known = context.Line(signals), signals["traits"]
        meaning, words, threaded = value["meaning"], value["words"], line.threaded
        near, wide = line.window(context.NEAR), line.window(context.WIDE)
        sums = np.zeros((len(meaning) + 1, self._size + 2))
        sums[1:, 0], sums[1:, 1] = line.lengths, line.lengths * meaning
        sums[1:, 2:] = signals["word_counts"][:, : self._size]
        sums.cumsum(axis=0, out=sums)
        for name, (first, after) in (("words_wide", wide), ("words_near", near)):
            totals = sums.take(after, axis=0) - sums.take(first, axis=0)
            np.copyto(value[name], np.sign(totals[:, 2:]) @ self._weights, where=threaded)
        np.copyto(value["meaning_near"], totals[:, 1] / totals[:, 0], where=threaded)
        value["meaning_wide"][:] = context.highest(meaning, *wide)

        asked = np.maximum(meaning / 2 + words, 0) * known[:, traits.ASKS]
        rows = np.arange(len(meaning))
        value["answer"][:] = context.highest(asked, near[0], rows) * (near[0] < rows)
        if self._question.asks_when:
            value["when"] += context.highest(value["when"], *line.window(context.BESIDE))
            value["when"] /= 2
        np.minimum(meaning, _CLOSE_ENOUGH, out=meaning, where=threaded)

        value["standalone"][:] = ~threaded
        count = np.count_nonzero(threaded)
        share, strength = threaded / count, threaded * min(count / _CROWD, 1) ** 2
        for name, prior in (
            ("length", np.log(line.lengths)),
            ("specific", known[:, traits.SPECIFIC]),
            ("personal", known[:, traits.PERSONAL]),
        ):
            value[name][:] = (prior - prior @ share) * strength


def _standard(similarity: NDArray[Any]) -> NDArray[Any]:
    """Never below -1, so that a far vector cannot cancel a match of words. 0 for no vector."""
    total = float(np.add.reduce(similarity))
    if math.isnan(total):
        standard, there = np.zeros(len(similarity)), ~np.isnan(similarity)
        standard[there] = _standard(similarity[there])
        return standard
    count = max(len(similarity), 1)
    standard = similarity - total / count
    standard /= max(math.sqrt(standard @ standard / count), _LEAST_SPREAD)
    floored: NDArray[Any] = np.maximum(standard, -1)
    return floored
