"""Hybrid ranking: a weighted sum of signals, in log-odds that a memory is what was asked for.

docs/ranking.md gives what each signal adds, and `make fit-ranking` fits the weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import traits
from memoryd_server.analysis.question import Question
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking import context, periods
from memoryd_server.ranking.background import Background
from memoryd_server.ranking.keywords import Keywords
from memoryd_server.ranking.signals import Signals
from memoryd_server.ranking.speakers import Speakers

WEIGHTS = {
    # Cosine, in standard deviations of the candidates, so that no model's scale matters.
    "meaning": 0.48,
    # One thought is split over several messages.
    "meaning_near": 0.45,
    # A topic is named once, and the details follow.
    "meaning_wide": 0.5,
    # BM25 of the best passage.
    "words": 0.8,
    # The query's words that the context holds: they are spread over several messages, and a reply
    # seldom repeats those of its question.
    "words_near": 0.4,
    "words_wide": 0.4,
    # People mostly tell their own facts.
    "source": 2.3,
    "speaker": 3.5,
    # It was written in, or speaks of, a period that the query names.
    "date": 3.1,
    # A question about time wants a text that gives one.
    "when": 1.0,
    # In a thread, these four tell substance from small talk.
    "specific": 2.7,
    "personal": 1.1,
    "statement": 0.6,
    "dated": 0.7,
    # A memory outside any thread was saved on purpose, and has no context to gain from.
    "standalone": 4.4,
    # Not fitted. An exact identifier, or all of a very short query, must outweigh the rest.
    "identifier": 12.0,
}
# About what parts a clear match from an average candidate.
SCALE = 10.0

# With fewer candidates in threads than this there is little small talk to sift, and the signs of
# substance fade, so that relevance decides.
_CROWD = 64
# A date is all of a query with no subject, and counts so many times more there.
_DATE_ALONE = 2
# The vector of a query with no subject says little.
_NO_SUBJECT = 0.25
# Longer messages, on average, need less of their context, and all have names and numbers.
_SHORT_MESSAGE = 20


class Match(NamedTuple):
    """What each candidate has of the query, apart from its context."""

    meaning: NDArray[Any]
    words: NDArray[Any]
    # A column for each word, with its weight where the candidate's best passage holds it.
    held: NDArray[Any]
    date: NDArray[Any]
    speaker: NDArray[Any]


class Fusion:
    """One question, weighed against the memories of the scopes being searched."""

    def __init__(
        self, question: Question, keywords: Keywords, speakers: Speakers, background: Background
    ) -> None:
        self._question, self._keywords = question, keywords
        self._speakers, self._background = speakers, background
        self._subject_words = int(np.count_nonzero(~question.of_dates))

    def focus(self, pieces: Floats) -> Floats | None:
        """A query vector in which rare words count most, from a vector for each of its pieces.

        The plain mean is mostly the question's frame and the names in it.
        """
        rarity = self._keywords.rarity.tolist()
        weights = [max(map(rarity.__getitem__, at), default=0) for at in self._question.piece_words]
        vector: Floats = np.array(weights, np.float32) @ pieces
        length = math.sqrt(vector @ vector)
        return vector / length if length else None

    def match(self, signals: Signals) -> Match:
        words, held = self._keywords.match(signals)
        meaning = _standard(signals["similarity"][:, -1], self._background.least_spread)
        if not self._question.has_subject:
            meaning *= _NO_SUBJECT
        elif len(long := (signals["passages"] > 1).nonzero()[0]):
            # One sentence is lost in the vector of a long window. A passage that holds all the
            # words is taken to be as near as the nearest memory.
            # One word alone is too easily met by chance.
            found = held.take(long, axis=0)
            share = found.sum(axis=1) / self._keywords.total * (np.count_nonzero(found, axis=1) > 1)
            meaning[long] = np.where(
                share, np.maximum(meaning[long], meaning.max() * share**3), meaning[long]
            )
        date = periods.fit(self._question.periods, signals)
        speaker = self._speakers.fit(signals["source"], bool(self._keywords.sources))
        return Match(meaning, words, held, date, speaker)

    def promise(self, signals: Signals) -> NDArray[Any]:
        """Which candidates are worth reading in context. Rough weights do for that."""
        meaning, words, _, date, speaker = self.match(signals)
        promise: NDArray[Any] = meaning + 2 * (words + speaker) + 4 * date
        return promise

    def values(self, signals: Signals, match: Match) -> dict[str, NDArray[Any]]:
        """For each of WEIGHTS. The candidates are in the order that `context.Line` needs."""
        zeros = np.zeros(len(match.words))
        value = dict.fromkeys(WEIGHTS, zeros)
        # A memory outside any thread is its own context.
        value["meaning"] = value["meaning_near"] = value["meaning_wide"] = match.meaning
        value["words"], value["speaker"] = match.words, match.speaker
        value["words_near"] = value["words_wide"] = match.held.sum(axis=1)
        value["date"] = match.date * (1 + _DATE_ALONE / (1 + self._subject_words))
        if self._question.asks_when:
            value["when"] = signals["traits"][:, traits.DATED]
        if np.count_nonzero(signals["thread"]):
            line = context.Line(signals)
            brevity = min(_SHORT_MESSAGE / self._keywords.proposing.mean_memory_length, 1)
            self._read_in_context(line, signals, match, brevity, value)
            self._weigh_substance(line.threaded, signals, brevity, value)

        counts, in_source = signals["word_counts"], self._keywords.in_source(signals)
        if names := self._keywords.sources:
            # A memory with no source counts if its text holds the name.
            named = np.where(signals["source"][:, None], in_source[:, names], counts[:, names]) > 0
            total = named.sum(axis=1)
            value["source"] = total / max(total.max(), 1)
        for columns in self._question.identifiers:
            whole = (match.held[:, columns] + in_source[:, columns]).min(axis=1) > 0
            value["identifier"] = value["identifier"] + whole / math.sqrt(max(whole.sum(), 1))
        return value

    def _read_in_context(
        self,
        line: context.Line,
        signals: Signals,
        match: Match,
        brevity: float,
        value: dict[str, NDArray[Any]],
    ) -> None:
        meaning, held = match.meaning, match.held
        near, wide = line.window(context.NEAR), line.window(context.WIDE)
        lent = held * line.shares[:, None]
        sums = np.zeros((len(meaning) + 1, held.shape[1] + 2))
        sums[1:, 0], sums[1:, 1], sums[1:, 2:] = 1, meaning, lent
        sums.cumsum(axis=0, out=sums)
        kept = held - lent
        for name, (first, after) in (("words_wide", wide), ("words_near", near)):
            totals = sums.take(after, axis=0) - sums.take(first, axis=0)
            value[name] = np.minimum(totals[:, 2:] + kept, self._keywords.weights).sum(axis=1)
        # A long text has its own context within it.
        need = 1 / np.sqrt(signals["passages"])
        value["meaning_near"] = meaning + (totals[:, 1] / totals[:, 0] - meaning) * need
        highest = context.highest(meaning, *wide)
        value["meaning_wide"] = meaning + (highest - meaning) * (need * brevity)
        if self._question.asks_when:
            beside = context.highest(value["when"], *line.window(context.BESIDE))
            value["when"] = (value["when"] + beside) / 2

    def _weigh_substance(
        self,
        threaded: NDArray[Any],
        signals: Signals,
        brevity: float,
        value: dict[str, NDArray[Any]],
    ) -> None:
        value["standalone"] = ~threaded
        count = np.count_nonzero(threaded)
        known = signals["traits"] - (threaded / count) @ signals["traits"]
        # A long text has them all, somewhere.
        known *= (threaded * min(count / _CROWD, 1) ** 2 / np.sqrt(signals["passages"]))[:, None]
        # The fewer words a query has, the more memories match them equally well.
        vagueness = 1 / math.sqrt(max(self._subject_words, 1))
        value["specific"] = known[:, traits.SPECIFIC] * (brevity * vagueness)
        value["dated"] = known[:, traits.DATED] * brevity
        value["personal"], value["statement"] = known[:, traits.PERSONAL], -known[:, traits.ASKS]


def _standard(similarity: NDArray[Any], least_spread: float) -> NDArray[Any]:
    """Never below -1, so that a far vector cannot cancel a match of words. 0 for no vector."""
    total = float(np.add.reduce(similarity))
    if math.isnan(total):
        standard, there = np.zeros(len(similarity)), ~np.isnan(similarity)
        standard[there] = _standard(similarity[there], least_spread)
        return standard
    count = max(len(similarity), 1)
    standard = similarity - total / count
    standard /= max(math.sqrt(standard @ standard / count), least_spread)
    floored: NDArray[Any] = np.maximum(standard, -1)
    return floored
