"""Scores a search's candidates as its mode and its preferences say."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.question import Question
from memoryd_server.engine.candidates import Candidates
from memoryd_server.engine.hits import Found
from memoryd_server.engine.probe import Probe
from memoryd_server.model.records import Record
from memoryd_server.ranking import associations, fusion, preferences, relevance, rivals, signals
from memoryd_server.ranking.keywords import Keywords
from memoryd_server.ranking.signals import Signals

_WEIGHTS = np.array(list(fusion.WEIGHTS.values()))[:, None]
_PASSAGE_COSINE = 0.4
# The others raise some candidates of any search, or would drown the rest.
_OF_THE_MATCH = np.array(
    [name not in ("speaker", "standalone", "identifier") for name in fusion.WEIGHTS], float
)


class Scoring:
    # A row for each signal, and about what a clear match scores.
    _shares: NDArray[Any]
    _scale: float

    def __init__(self, table: Signals, candidates: Candidates, probe: Probe) -> None:
        """Picks the keys of the best, as many as the probe wants to choose its hits from."""
        self._table, self._candidates, self._probe = table, candidates, probe
        self.keys: list[int] = []
        if not len(table["key"]):
            return
        similarity = table["similarity"][:, 0]
        # NaN, which stands for no similarity, is not equal to itself.
        eligible = similarity == similarity
        if candidates.fusion and candidates.keywords:
            self._by_both(candidates.fusion, candidates.keywords, eligible)
            if np.count_nonzero(eligible) < len(eligible):
                eligible |= table["word_counts"].any(axis=1) | (table["thread"] != 0)
                eligible |= table["coverage"] > 0
        elif candidates.keywords:
            self._by_keyword(candidates.keywords)
            eligible = self._shares[0] > 0
        else:
            self._names, self._shares = ["meaning"], similarity[None]
            cosines = probe.background.trusted(similarity)
            self._relevance = relevance.of("vector", {"cosine": cosines})
        if probe.question:
            added = probe.preferences.shares(table, self._scale)
            if (lift := associations.feedback(table, self._scale)) is not None:
                added["feedback"] = lift
            if candidates.pulls:
                scores = sum(added.values(), self._shares.sum(axis=0))
                added["links"] = associations.lifts(table, scores, candidates.pulls)
                eligible |= added["links"] > 0
            if added:
                self._names += added
                self._shares = np.vstack((self._shares, *added.values()))
        if probe.min_similarity is not None:
            eligible &= similarity >= probe.min_similarity

        self._scores = self._shares.sum(axis=0)
        if candidates.fusion:
            # Equal memories should tie, whatever rounding their place among the others brought.
            self._scores = self._scores.round(9)
        count = probe.wanted
        if probe.min_relevance:
            # One of the first may yet get its relevance from a statement that it replaced.
            first = self._best(eligible, rivals.AMONG if candidates.fusion else 1)
            eligible &= self._relevance >= probe.min_relevance
            count += int(np.count_nonzero(~eligible[first]))
            eligible[first] = True
        self._rows = self._best(eligible, count)
        self.keys = table["key"][self._rows].tolist()

    def _best(self, eligible: NDArray[Any], count: int) -> NDArray[Any]:
        rows = eligible.nonzero()[0]
        return rows[signals.best(self._scores[rows], self._table["key"][rows], count)]

    def _by_keyword(self, keywords: Keywords) -> None:
        scores, held = keywords.match(self._table)
        self._names, self._shares, self._scale = ["words"], scores[None], scores.max()
        self._table["coverage"] = keywords.coverage(held)
        self._relevance = relevance.of("keyword", {"coverage": self._table["coverage"]})

    def _by_both(self, both: fusion.Fusion, keywords: Keywords, has_vector: NDArray[Any]) -> None:
        table, question = self._table, self._probe.question
        assert question
        match = both.match(table)
        values = both.values(table, match)
        self._names, self._scale = list(values), fusion.SCALE
        self._shares = np.array(list(values.values())) * _WEIGHTS
        table["held"] = held = match.held + keywords.in_source(table)
        table["coverage"] = keywords.coverage(held, match.date if question.periods else None)

        background, scores = self._probe.background, self._shares.sum(axis=0) / fusion.SCALE
        memories = keywords.proposing.count
        # One sentence is lost in the vector of a long window, so its words speak for it.
        least = _PASSAGE_COSINE * table["coverage"] ** 2 * (table["passages"] > 1)
        measures = relevance.measured(
            np.fmax(background.trusted(table["similarity"]), least[:, None]),
            table["coverage"],
            match.date,
            scores.max() - scores,
            best_score=(_OF_THE_MATCH @ self._shares).max() / fusion.SCALE,
            unknown_name=not keywords.holders[question.names].all(),
            words=len(question.words),
            memories=memories,
        )
        self._relevance = relevance.in_hybrid(measures, table["thread"] != 0, memories)
        # Words alone decide for an exact identifier, and where vectors have nothing to say.
        deciding = np.maximum(
            (values["identifier"] > 0) | ~has_vector,
            max(background.ignorance, not question.has_subject),
        )
        if np.count_nonzero(deciding):
            by_words = relevance.of("keyword", {"coverage": table["coverage"]})
            self._relevance = np.maximum(self._relevance, by_words * deciding)

    def found(self, explain: bool) -> list[Found]:
        """Once the keys are known to be in the store."""
        if not self.keys:
            return []
        table, rows, probe = self._table, self._rows, self._probe
        columns = [self._scores, table["similarity"][:, 0], self._relevance]
        if probe.question:
            columns += [table["passage"], table["coverage"]]
        found = list(map(Found, self.keys, *(each.take(rows).tolist() for each in columns)))
        if explain:
            for hit, shares in zip(found, self._shares[:, rows].T.tolist(), strict=True):
                hit.shares = {n: s for n, s in zip(self._names, shares, strict=True) if s}
        if probe.question and self._candidates.fusion:
            self._order_rivals(probe.question, found)
        if probe.min_relevance:
            found = [hit for hit in found if hit.relevance >= probe.min_relevance]
        if found and (weight := probe.preferences.diversity):
            scores = np.array([hit.score for hit in found])
            chosen, losses = preferences.diversify(
                self._records(found), scores, weight * self._scale, probe.limit
            )
            found = [found[row] for row in chosen]
            _add(found, "diversity", (-loss for loss in losses))
        return found[: probe.limit]

    def _order_rivals(self, question: Question, found: list[Found]) -> None:
        best = self._rows[: rivals.AMONG]
        scores = self._scores.take(best)
        leads = rivals.find(
            question,
            list(self._records(found[: rivals.AMONG])),
            {name: self._table[name].take(best, axis=0) for name in rivals.SIGNALS},
            scores,
            self._probe.background,
        )
        if leads is None:
            return
        _add(
            found,
            "earlier" if question.asks_earlier else "current",
            rivals.lifts(leads, scores).tolist(),
        )
        # Otherwise `min_relevance` could keep a stale statement and drop its replacement.
        for hit, least in zip(
            found, (leads * self._relevance.take(best)).max(axis=1).tolist(), strict=False
        ):
            hit.relevance = max(hit.relevance, least)
        found.sort(key=lambda hit: -hit.score)

    def _records(self, found: list[Found]) -> Iterable[Record]:
        return self._candidates.records([hit.key for hit in found])


def _add(found: list[Found], signal: str, shares: Iterable[float]) -> None:
    for hit, share in zip(found, shares, strict=False):
        hit.score += share
        if hit.shares is not None and share:
            hit.shares[signal] = share
