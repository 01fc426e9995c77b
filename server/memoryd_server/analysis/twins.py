"""Finds likely near duplicates among many vectors without comparing all pairs.

Each vector becomes its side of some random planes. Sorted by a few of those bits, near vectors
tend to land close together, and each is compared with only the next few. Other bits give other
orders, and so further chances.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from memoryd_server.model.vectors import Floats

_BITS = 512
_ORDER_BYTES = 4
_ORDERS = 40
_WINDOW = 12


class Twins:
    """Keeps about a hundred bytes for each vector."""

    def __init__(self, size: int) -> None:
        self._planes = np.random.default_rng(0).standard_normal((size, _BITS), np.float32)
        self._signatures: list[NDArray[np.uint8]] = []

    def add(self, units: Floats) -> None:
        self._signatures.append(np.packbits(units @ self._planes > 0, axis=1))

    def pairs(
        self, groups: NDArray[np.uint64], precedence: NDArray[np.int64], least_cosine: float
    ) -> Iterator[tuple[int, int]]:
        """Rows, in order of precedence, each with its closest match that has a lower precedence.

        Only rows of one group are paired. The caller must check each pair's true cosine.
        """
        if not self._signatures:
            return
        signatures = np.concatenate(self._signatures)
        self._signatures = []
        # Two vectors differ in each bit with a chance of their angle over pi.
        chance = math.acos(least_cosine) / math.pi
        furthest = _BITS * chance + 4 * math.sqrt(_BITS * chance * (1 - chance))
        distances = np.full(len(signatures), int(furthest) + 1)
        matches = np.full(len(signatures), -1)
        rng = np.random.default_rng(1)
        for _ in range(_ORDERS):
            chosen = rng.choice(_BITS // 8, _ORDER_BYTES, replace=False)
            bits = np.ascontiguousarray(signatures[:, chosen]).view(">u4")[:, 0]
            order = np.lexsort((precedence, bits, groups))
            words, group = signatures.view(np.uint64)[order], groups[order]
            for step in range(1, _WINDOW + 1):
                # One word rules out nearly every pair at an eighth of the cost.
                rough = np.bitwise_count(words[step:, 0] ^ words[:-step, 0])
                at = ((rough <= 8 + furthest / 6) & (group[step:] == group[:-step])).nonzero()[0]
                apart = np.bitwise_count(words[at + step] ^ words[at]).sum(axis=1, dtype=np.int64)
                one, other = order[at], order[at + step]
                first = precedence[one] < precedence[other]
                later, earlier = np.where(first, other, one), np.where(first, one, other)
                closer = (apart < distances[later]).nonzero()[0]
                # Where a row comes twice, the last assignment holds.
                closer = closer[np.argsort(-apart[closer])]
                distances[later[closer]], matches[later[closer]] = apart[closer], earlier[closer]
        rows = (matches >= 0).nonzero()[0]
        for row in rows[np.argsort(precedence[rows])]:
            yield int(row), int(matches[row])
