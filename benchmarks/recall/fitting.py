"""Fits the weights under which a softmax over the candidates most likely picks the evidence."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.recall.pools import Pools, Weights
from benchmarks.recall.suite import Member
from memoryd_server.ranking import fusion

# The sets have few identifiers, and no hard cases of one.
UNFITTED = ("identifier",)

# So many questions are what a set with a share of 1 counts as, beside the prior.
_QUESTIONS = 600
_MOST_STEPS = 20
_SETTLED = 0.02


class _Examples:
    """The candidates of one set's questions, one after another."""

    def __init__(self, pools: Pools) -> None:
        turn_of = {each.id: each.turn for each in pools.labelled.messages}
        values, rows, turns, worth, size = [], [], [], [], 0
        for question, ids, table in zip(
            pools.labelled.questions, pools.ids, pools.values, strict=True
        ):
            if not ids:
                continue
            found: dict[str, list[int]] = {}
            for row, turn in enumerate(map(turn_of.__getitem__, ids), size):
                if turn in question.evidence:
                    found.setdefault(turn, []).append(row)
            for pieces in found.values():
                rows += pieces
                turns += [len(worth)] * len(pieces)
                worth.append(1 / len(question.evidence))
            values.append(table)
            size += len(ids)
        self._values = np.hstack([np.empty((len(fusion.WEIGHTS), 0), np.float32), *values])
        self._sizes = np.array([table.shape[1] for table in values], int)
        self._starts = self._sizes.cumsum() - self._sizes
        # The rows that are evidence, each with its turn. Any piece of a turn stands for it.
        self._rows, self._turns = np.array(rows, int), np.array(turns, int)
        self._worth = np.array(worth)[self._turns]
        self._questions = self._starts.searchsorted(self._rows, "right") - 1
        self.count = len(values)

    def slopes(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The gradient of the log-likelihood, and its curvature."""
        values, starts, sizes = self._values, self._starts, self._sizes
        scores = weights.astype(np.float32) @ values
        chance = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
        chance /= np.add.reduceat(chance, starts).repeat(sizes)
        hit = chance[self._rows] + 1e-30
        target = hit / np.bincount(self._turns, hit)[self._turns] * self._worth
        mass = np.bincount(self._questions, target, len(starts)).astype(np.float32)
        weighted = values * chance
        mean = np.add.reduceat(weighted, starts, axis=1)
        weighted *= mass.repeat(sizes)
        gradient = values[:, self._rows] @ target - mean @ mass
        return gradient, weighted @ values.T - (mean * mass) @ mean.T


class Fitter:
    def __init__(self, members: Sequence[Member], pooled: Sequence[Pools]) -> None:
        self._examples = list(zip(members, map(_Examples, pooled), strict=True))

    def fit(self, left_out: str | None = None, without: Collection[str] = ()) -> Weights:
        """By Newton's method, with a unit normal prior. `without` names signals to hold at 0."""
        examples = [
            (member.share * _QUESTIONS / each.count, each)
            for member, each in self._examples
            if member.origin != left_out and each.count
        ]
        count = sum(worth * each.count for worth, each in examples)
        free = np.array([name not in (*without, *UNFITTED) for name in fusion.WEIGHTS])
        # There is one optimum, so where the search starts changes only how long it takes.
        weights = np.array(
            [weight * (name not in without) for name, weight in fusion.WEIGHTS.items()]
        )
        for _ in range(_MOST_STEPS):
            gradient, curvature = -weights, np.eye(len(weights))
            for worth, each in examples:
                slope, bend = each.slopes(weights)
                gradient, curvature = gradient + worth * slope, curvature + worth * bend
            curvature = curvature[np.ix_(free, free)]
            step = np.linalg.solve(curvature, gradient[free])
            weights[free] += step / max(1, 1.2 * np.sqrt(step @ curvature @ step / count))
            if np.abs(step).max() < _SETTLED:
                break
        return dict(zip(fusion.WEIGHTS, weights.tolist(), strict=True))
