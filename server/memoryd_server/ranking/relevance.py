"""How likely each candidate is to bear on the query, on one scale for all searches.

A score only compares a search's candidates, and the best of them may be no good. Relevance is a
logistic function of measures that stand on their own. `make fit-ranking` fits its weights.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

WEIGHTS = {
    # A memory that is judged by its own match.
    "alone": {
        "constant": -1.8,
        "cosine": 15.2,
        "coverage": 1.6,
        "date": 2.0,
        "unknown_name": -2.0,
        # Long queries and large scopes have high cosines by chance.
        "query_words": -0.5,
        "memories": -0.4,
        "gap": -1.0,
    },
    # A message of a long conversation, which bears on a query if the conversation does.
    "in_chat": {
        "constant": -7.9,
        "cosine": 1.0,
        "coverage": 0.7,
        "unknown_name": -3.1,
        "query_words": -0.8,
        "gap": -1.0,
        "best_cosine": 10.9,
        "median_cosine": 3.5,
        "best_score": 6.5,
    },
    "vector": {"constant": -4.8, "cosine": 14.8},
    # Not fitted. A quarter of the query's words gives 0.2.
    "keyword": {"constant": -3.2, "coverage": 7.0},
}
# What the docs recommend as `min_relevance`.
THRESHOLD = 0.2
# In a chat that is on the subject, relevance falls this fast to the threshold as the gap grows.
_FALL = 3
_MOST_WORDS, _MOST_MEMORIES, _MOST_GAP = 24, 20_000, 1.5
# Between these numbers of memories, threads come to count as long conversations.
_FEW, _MANY = 30, 150
# Scores lie closer together among few candidates, so a gap says more there.
_GAP_AMONG_FEW = 2.7

Measures = Mapping[str, NDArray[Any] | float]


def of(kind: str, measures: Measures) -> NDArray[Any]:
    weights = WEIGHTS[kind]
    terms = (weight * measures[name] for name, weight in weights.items() if name != "constant")
    chance: NDArray[Any] = 1 / (1 + np.exp(-sum(terms, np.float64(weights["constant"]))))
    return chance


def in_hybrid(measures: Measures, threaded: NDArray[Any], memories: int) -> NDArray[Any]:
    share = min(max(math.log((memories + 1) / _FEW) / math.log(_MANY / _FEW), 0), 1) * threaded
    if not np.count_nonzero(share):
        return of("alone", measures)
    ceiling = THRESHOLD + (1 - THRESHOLD) * np.exp(-_FALL * measures["gap"])
    chance: NDArray[Any] = np.minimum(of("in_chat", measures), ceiling)
    if share.min() < 1:
        chance = share * chance + (1 - share) * of("alone", measures)
    return chance


def measured(
    cosines: NDArray[Any],
    coverage: NDArray[Any],
    date: NDArray[Any],
    gaps: NDArray[Any],
    best_score: float,
    unknown_name: bool,
    words: int,
    memories: int,
) -> Measures:
    """`cosines` has a column for the plain query vector, and perhaps one for the weighted.

    Scores, and `gaps` to the best, are in units of a clear match.
    """
    plain = np.sort(cosines[:, 0])
    few = max(math.log(_MANY / (memories + 1)), 0)
    return {
        "cosine": (cosines[:, 0] + cosines[:, -1]) / 2,
        "coverage": coverage,
        "date": date,
        "unknown_name": unknown_name,
        "query_words": math.log1p(min(words, _MOST_WORDS)),
        "memories": math.log1p(min(memories, _MOST_MEMORIES)),
        "gap": np.minimum(gaps, _MOST_GAP) * (1 + _GAP_AMONG_FEW * few),
        "best_cosine": plain[-1],
        "median_cosine": plain[len(plain) // 2],
        "best_score": best_score,
    }
