"""Fits the weights of relevance by logistic regression.

Evidence among a search's hits bears on its query. The first hit for a question that is put to
unrelated memories does not.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.recall.pools import Pools, Weights
from memoryd_server.ranking import fusion, relevance
from memoryd_server.ranking.relevance import THRESHOLD

KINDS = ("in_chat", "alone", "vector")
# The share of a chat set's evidence that may fall below the threshold.
_MOST_LOST = 0.015
# Outside chats, the share of unrelated questions that may get a hit above it.
_MOST_WRONG = 0.1
# The data has no labels for most of a search's hits, and its notes have only short queries
# with no dates.
_UNFITTED = {"alone": ("gap", "query_words", "date"), "in_chat": ("gap", "cosine")}
_PRIOR = 1e-4
_STEPS = 25

# A row of measures for each hit, and what each hit counts for.
_Hits = tuple[NDArray[Any], NDArray[Any]]


def fit(kind: str, answerable: Sequence[Pools], unrelated: Sequence[Pools]) -> Weights:
    """The constant is then moved, to put the threshold where the docs say."""
    names, shipped = list(relevance.WEIGHTS[kind]), relevance.WEIGHTS[kind]
    found, wrong = ([_hits(each, kind) for each in sets] for sets in (answerable, unrelated))
    rows = np.vstack([hits for hits, _ in found + wrong])
    worth = np.concatenate([each / len(sets) for sets in (found, wrong) for _, each in sets])
    labels = np.arange(len(rows)) < sum(len(hits) for hits, _ in found)
    free = ~np.isin(names, _UNFITTED.get(kind, ()))
    weights = np.array(list(shipped.values())) * ~free
    for _ in range(_STEPS):
        chance = 1 / (1 + np.exp(-rows @ weights))
        gradient = rows.T @ (worth * (labels - chance)) - _PRIOR * weights
        curvature = (rows.T * worth * chance * (1 - chance)) @ rows + _PRIOR * np.eye(len(names))
        weights[free] += np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
    if kind == "in_chat":
        edge = min(_quantile(hits @ weights, each, _MOST_LOST) for hits, each in found)
    else:
        edge = -_quantile(-rows[~labels] @ weights, worth[~labels], _MOST_WRONG)
    weights[0] += math.log(THRESHOLD / (1 - THRESHOLD)) - edge
    return dict(zip(names, weights.tolist(), strict=True))


def _quantile(odds: NDArray[Any], worth: NDArray[Any], share: float) -> float:
    order = odds.argsort()
    return float(odds[order][worth[order].cumsum().searchsorted(share)])


def _hits(pools: Pools, kind: str) -> _Hits:
    rows, worth = zip(*_each_hit(pools, kind), strict=True)
    return np.array(rows), np.array(worth) / len(pools.ids)


def _each_hit(pools: Pools, kind: str) -> Iterator[tuple[Any, float]]:
    searches = pools.labelled.questions, pools.ids, pools.measures, pools.best(fusion.WEIGHTS)
    for question, ids, measures, best in zip(*searches, strict=True):
        columns = [np.broadcast_to(measures.get(n, 1), len(ids)) for n in relevance.WEIGHTS[kind]]
        rows = [row for row in best if ids[row] in question.evidence or not question.evidence]
        for row in rows if question.evidence else rows[:1]:
            yield [column[row] for column in columns], 1 / max(len(question.evidence), 1)
