"""Finds the nearest unit vectors: a SIMD scan of 4-bit codes, then exact scores for the best."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.postings import Rows
from memoryd_server.analysis.query import Mask
from memoryd_server.model.vectors import Floats

# Up to this many numbers in all, an exact scan is as quick as the codes.
_EXACT_NUMBERS = 1 << 21
# Picking rows out costs more than running through them.
_PICKED_NUMBERS = _EXACT_NUMBERS // 8
_NUMBERS_PER_CODE = 4
_TRAINING_ROWS = 2048
# The newest rows are scanned exactly until there are enough to be worth coding.
_LONGEST_TAIL = 128
_CODED_AT_ONCE = 8192
_FIRST_DEPTH = 128
# The share of hits that a search may expect to miss.
_MISSED_SHARE = 0.01

_BACKGROUND = ThreadPoolExecutor(1, "codes")


class Scan:
    """Codes for the rows of a matrix that only grows."""

    def __init__(self) -> None:
        self._codes: Any = None
        self._trained_on = 0
        self._coming: Future[Scan] | None = None

    @classmethod
    def in_background(cls, matrix: Floats) -> "Scan":
        """Searches are exact until its codes are ready, instead of waiting for them."""

        def build() -> Scan:
            built = cls()
            built.follow(matrix)
            return built

        scan = cls()
        scan._coming = _BACKGROUND.submit(build)
        return scan

    def follow(self, matrix: Floats) -> None:
        if self._coming:
            if not self._coming.done():
                return
            built, self._coming = self._coming.result(), None
            self._codes, self._trained_on = built._codes, built._trained_on
        if matrix.size <= _EXACT_NUMBERS or len(matrix) < _LONGEST_TAIL:
            return
        # Training again as the space grows keeps the codes close to data that drifts.
        if len(matrix) > 32 * self._trained_on:
            self._train(matrix)
        if len(matrix) - self._codes.ntotal > _LONGEST_TAIL:
            for start in range(self._codes.ntotal, len(matrix), _CODED_AT_ONCE):
                self._codes.add(_padded(matrix[start : start + _CODED_AT_ONCE]))

    def _train(self, matrix: Floats) -> None:
        sample = _padded(matrix[:: max(1, len(matrix) // _TRAINING_ROWS)])
        size = sample.shape[1]
        # Distance orders unit vectors as cosine does, and is not misled by a mean that all share.
        codes = faiss.IndexPQFastScan(size, size // _NUMBERS_PER_CODE, 4, faiss.METRIC_L2)
        # Collects the best in a reservoir, which is quicker than a heap at these depths.
        codes.implem = 13
        codes.pq.cp.niter = 6
        codes.pq.cp.min_points_per_centroid = 1
        codes.train(sample)
        self._codes, self._trained_on = codes, len(matrix)

    def nearest(
        self, matrix: Floats, allowed: Mask, vector: Floats, limit: int
    ) -> tuple[Rows, Floats]:
        """Allowed rows in any order, among them the `limit` nearest, with their exact scores."""
        if self._coming:
            self.follow(matrix)
        count = int(np.count_nonzero(allowed))
        if self._codes is not None and count * len(vector) > _PICKED_NUMBERS:
            coded = self._codes.ntotal
            depth = max(_FIRST_DEPTH, 5 * limit)
            while depth < count // 4:
                rows, rough = self._rough(allowed[:coded], count == len(allowed), vector, depth)
                exact = matrix.take(rows, axis=0) @ vector
                if len(rows) < depth or _settled(rough, exact, limit):
                    if coded == len(matrix):
                        return rows, exact
                    tail = coded + allowed[coded:].nonzero()[0]
                    return np.append(rows, tail), np.append(exact, matrix[tail] @ vector)
                depth *= 4
        rows = allowed.nonzero()[0]
        if count * 4 < len(matrix):
            return rows, matrix.take(rows, axis=0) @ vector
        return rows, (matrix @ vector)[rows]

    def _rough(
        self, allowed: Mask, everything: bool, vector: Floats, depth: int
    ) -> tuple[Rows, Floats]:
        options = None
        if not everything:
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            options = faiss.SearchParameters()
            options.sel = selector
        distances, rows = self._codes.search(_padded(vector[None]), depth, params=options)
        found = rows[0] >= 0
        return rows[0][found], 1 - distances[0][found] / 2


def _settled(rough: Floats, exact: Floats, limit: int) -> bool:
    """Whether few unscored rows would beat a hit, going by the scored ones.

    The codes' errors are taken to be normal, and rows to grow exponentially more numerous as the
    rough score falls. Data that the codes serve badly is so searched deeper, or exactly.
    """
    errors = exact - rough
    bias = errors.sum() / len(errors)
    errors -= bias
    spread = math.sqrt(errors @ errors / len(errors)) + 1e-9
    # Both in standard deviations of the error.
    margin = (np.partition(exact, -limit).item(-limit) - rough.item(-1) - bias) / spread
    # How far the rough score falls as the rows double: overall, or at the edge of a cluster.
    half, edge = rough.item(len(rough) // 2), rough.item(len(rough) * 7 // 10)
    doubling = min(half - rough.item(-1), 2 * (edge - rough.item(-1))) / spread
    if doubling < 0.05 or margin <= 0:
        return False
    growth = math.log(2) / doubling
    reach = math.exp(growth * (growth / 2 - margin)) * _above(margin - growth) - _above(margin)
    return len(rough) * reach < _MISSED_SHARE * limit


def _above(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


def _padded(rows: Floats) -> NDArray[np.float32]:
    missing = -rows.shape[1] % _NUMBERS_PER_CODE
    return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
