"""Reads each candidate among its thread mates.

Candidates are laid on a line that is measured in words, so that six short messages are as near as
one long one. Silence is distance too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.model.times import SECOND
from memoryd_server.ranking.signals import Signals

# In words, before and after. What leads up to a message says more about it than what follows.
NEAR = (15, 2)
WIDE = (50, 35)
# About one sentence each way.
BESIDE = (8, 8)

_SILENCE_PER_WORD = 500 * SECOND
# Stands for the part of a thread that lies between two candidates.
_HOLE = 25
_APART = 1e4
# A longer message takes only so much room, and lends only so much of its words.
_MOST_WORDS = 20


class Line:
    def __init__(self, signals: Signals) -> None:
        """The candidates are in order of thread, create_time and arrival."""
        thread, created = signals["thread"], signals["created"] / _SILENCE_PER_WORD
        self.threaded = thread != 0
        whole = np.maximum(signals["length"], 1)
        lengths = np.minimum(whole, _MOST_WORDS)
        self.shares = lengths / whole
        gaps = np.full(len(thread), _APART)
        distance = created[1:] - created[:-1] + _HOLE * ~signals["follows"][1:]
        np.copyto(gaps[1:], distance, where=(thread[1:] == thread[:-1]) & self.threaded[1:])
        self._ends = (gaps + lengths).cumsum()
        self._starts = self._ends - lengths

    def window(self, reach: tuple[int, int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each row, the first row of its context and the one after the last."""
        return (
            self._ends.searchsorted(self._starts - reach[0], "right"),
            self._starts.searchsorted(self._ends + reach[1]),
        )


def highest(values: NDArray[Any], first: NDArray[Any], after: NDArray[Any]) -> NDArray[Any]:
    """The greatest of `values[first[i]:after[i]]` for each i. Any value where that is empty."""
    edges = np.empty(2 * len(first), np.intp)
    edges[::2], edges[1::2] = first, after
    return np.maximum.reduceat(np.concatenate((values, values[:1])), edges)[::2]
