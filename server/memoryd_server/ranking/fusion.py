"""Hybrid ranking: meaning and keywords in one score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.ranking import bm25
from memoryd_server.ranking.signals import Signals


def hybrid(signals: Signals, statistics: bm25.Statistics) -> NDArray[Any]:
    """Scores are summed rather than ranks, so that one strong match can outweigh many weak."""
    similarity = signals["similarity"]
    known = ~np.isnan(similarity)
    meaning = np.where(known, similarity, similarity[known].min(initial=1))
    keywords = bm25.score(signals["word_counts"], signals["length"], statistics)
    scores: NDArray[Any] = _standard(meaning) + _standard(keywords)
    return scores


def _standard(scores: NDArray[Any]) -> NDArray[Any]:
    standard: NDArray[Any] = (scores - scores.mean()) / (scores.std() + 1e-6)
    return standard
