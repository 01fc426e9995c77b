"""Scores a search's candidates as its mode and its preferences say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.engine.candidates import Candidates
from memoryd_server.engine.hits import Found
from memoryd_server.engine.probe import Probe
from memoryd_server.model.records import Record
from memoryd_server.ranking import associations, bm25, fusion, preferences, signals
from memoryd_server.ranking.signals import Signals

_WEIGHTS = np.array(list(fusion.WEIGHTS.values()))[:, None]


class Scoring:
    def __init__(self, table: Signals, candidates: Candidates, probe: Probe, count: int) -> None:
        """Picks the keys of the `count` best."""
        self._probe = probe
        self.keys: list[int] = []
        if not len(table["key"]):
            return
        self._similarity = similarity = table["similarity"][:, 0]
        # NaN, which stands for no similarity, is not equal to itself.
        eligible = similarity == similarity
        shares: NDArray[Any]
        if candidates.fusion:
            self._names, self._scale = list(fusion.WEIGHTS), fusion.SCALE
            shares = candidates.fusion.values(table) * _WEIGHTS
            if np.count_nonzero(eligible) < len(eligible):
                eligible |= table["word_counts"].any(axis=1) | (table["thread"] != 0)
        elif probe.question:
            shares = bm25.score(table["word_counts"], table["length"], candidates.statistics)[None]
            self._names, self._scale = ["words"], shares.max()
            eligible = shares[0] > 0
        else:
            self._names, shares = ["meaning"], similarity[None]
        if probe.question:
            added = probe.preferences.shares(table, self._scale)
            if (lift := associations.feedback(table, self._scale)) is not None:
                added["feedback"] = lift
            if candidates.pulls:
                scores = sum(added.values(), shares.sum(axis=0))
                added["links"] = associations.lifts(table, scores, candidates.pulls)
                eligible |= added["links"] > 0
            if added:
                self._names += added
                shares = np.vstack((shares, *added.values()))
        if probe.min_similarity is not None:
            eligible &= similarity >= probe.min_similarity

        self._shares, self._scores = shares, shares.sum(axis=0)
        if candidates.fusion:
            # Equal memories should tie, whatever rounding their place among the others brought.
            self._scores = self._scores.round(9)
        rows = eligible.nonzero()[0]
        self._rows = rows[signals.best(self._scores[rows], table["key"][rows], count)]
        self.keys = table["key"][self._rows].tolist()

    def found(self, records: Sequence[Record], explain: bool) -> list[Found]:
        """`records` are those of the keys."""
        if not records:
            return []
        scores, similarities = self._scores[self._rows], self._similarity[self._rows]
        found = list(map(Found, records, scores.tolist(), similarities.tolist()))
        if explain:
            for hit, shares in zip(found, self._shares[:, self._rows].T.tolist(), strict=True):
                hit.shares = {n: s for n, s in zip(self._names, shares, strict=True) if s}
        if weight := self._probe.preferences.diversity:
            rows, losses = preferences.diversify(
                records, scores, weight * self._scale, self._probe.limit
            )
            found = [found[row] for row in rows]
            for hit, loss in zip(found, losses, strict=True):
                hit.score -= loss
                if hit.shares is not None and loss:
                    hit.shares["diversity"] = -loss
        return found
