"""Finds the nearest unit vectors: a SIMD scan of 4-bit codes, then exact scores for the best."""

import math
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.postings import Rows
from memoryd_server.indexes.embedded.masks import Chosen
from memoryd_server.indexes.embedded.vectors import Vectors
from memoryd_server.model.vectors import Floats

Codes = NDArray[np.uint8]

# Up to this many numbers in all, an exact scan is as quick as the codes.
_EXACT_NUMBERS = 1 << 21
# Picking rows out costs more than running through them.
_PICKED_NUMBERS = _EXACT_NUMBERS // 8
_NUMBERS_PER_CODE = 4
_TRAINING_ROWS = 2048
_FEWEST_TRAINING_ROWS = 128
# The newest rows are scanned exactly until there are enough to be worth packing.
_LONGEST_TAIL = 32
_FIRST_DEPTH = 128
# The share of hits that a search may expect to miss.
_MISSED_SHARE = 0.01
# Vectors have drifted if their codes' squared error is this many times that of the training's.
_DRIFTED_ERROR = 1.3
_JUDGED_ROWS = 32


def worth_coding(count: int, size: int) -> bool:
    return count * size > _EXACT_NUMBERS and count >= _FEWEST_TRAINING_ROWS


class Scan:
    """A code for each of a table's vectors."""

    def __init__(self, centroids: Floats, error: float = 0, drifted: int = 0) -> None:
        self.centroids, self.error = centroids, error
        # About how many vectors the centroids serve badly.
        self.drifted = drifted
        self.codes = Column(np.empty(0, np.uint8))
        self._flat = _quantiser(centroids.size // 16)
        faiss.copy_array_to_vector(centroids, self._flat.pq.centroids)
        self._flat.is_trained = True
        self._packed = self._pack(self.codes.values)
        # Collects the best in a reservoir, which is quicker than a heap at these depths.
        self._packed.implem = 13
        self._count = 0

    @classmethod
    def trained(cls, vectors: Vectors, places: Rows) -> "Scan":
        """For the vectors at these places. It holds no codes yet."""
        picked = np.random.default_rng(0).choice(places, min(len(places), _TRAINING_ROWS), False)
        sample = _padded(vectors.take(np.sort(picked)))
        flat = _quantiser(sample.shape[1])
        flat.pq.cp.niter = 6
        flat.pq.cp.min_points_per_centroid = 1
        flat.train(sample)
        scan = cls(faiss.vector_to_array(flat.pq.centroids))
        scan.error = scan._error(sample, flat.sa_encode(sample))
        return scan

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.codes.values.nbytes + 3 * self.centroids.nbytes

    def encode(self, units: Floats) -> Codes:
        units = _padded(units)
        codes: Codes = self._flat.sa_encode(units)
        step = -(-len(units) // _JUDGED_ROWS)
        if self._error(units[::step], codes[::step]) > _DRIFTED_ERROR * self.error + 1e-6:
            self.drifted += len(units)
        return codes

    def extend(self, codes: Codes) -> None:
        self.codes.extend(codes)
        if len(waiting := self.codes.values[self._count :]) > _LONGEST_TAIL:
            self._packed.merge_from(self._pack(waiting))
            self._count += len(waiting)

    def _pack(self, codes: Codes) -> Any:
        flat: Any = faiss.clone_index(self._flat)
        if len(codes):
            flat.add_sa_codes(codes)
        packed: Any = faiss.IndexPQFastScan(flat)
        # It would point into `flat`, and only other kinds of search read it.
        packed.orig_codes = None
        return packed

    def _error(self, units: Floats, codes: Codes) -> float:
        errors = (self._flat.sa_decode(codes) - units).ravel()
        return float(errors @ errors) / len(units)

    def nearest(
        self, vectors: Vectors, allowed: Chosen, vector: Floats, limit: int
    ) -> tuple[Rows, Floats]:
        """As `exactly`, though it may miss a few."""
        coded, depth = self._count, max(_FIRST_DEPTH, 5 * limit)
        while depth < allowed.count // 4 and allowed.count * len(vector) > _PICKED_NUMBERS:
            rows, rough = self._rough(allowed, vector, depth)
            exact = vectors.take(rows) @ vector
            if len(rows) < depth or _settled(rough, exact, limit):
                if coded == len(allowed.mask):
                    return rows, exact
                tail = coded + allowed.mask[coded:].nonzero()[0]
                return np.append(rows, tail), np.append(exact, vectors.take(tail) @ vector)
            depth *= 4
        return exactly(vectors, allowed, vector)

    def _rough(self, allowed: Chosen, vector: Floats, depth: int) -> tuple[Rows, Floats]:
        options = None
        if not allowed.everything:
            bits = allowed.bits
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            options = faiss.SearchParameters()
            options.sel = selector
        distances, rows = self._packed.search(_padded(vector[None]), depth, params=options)
        found = rows[0] >= 0
        return rows[0][found], 1 - distances[0][found] / 2


def exactly(vectors: Vectors, allowed: Chosen, vector: Floats) -> tuple[Rows, Floats]:
    """Allowed places in any order, among them the nearest, with their exact scores."""
    rows = allowed.rows
    if len(rows) * 4 >= len(allowed.mask):
        return rows, vectors.scores(0, len(allowed.mask), vector).take(rows)
    step = max(_PICKED_NUMBERS // len(vector), 1)
    each = [vectors.take(rows[i : i + step]) @ vector for i in range(0, len(rows), step)]
    return rows, np.concatenate(each)


def _quantiser(size: int) -> Any:
    # Distance orders unit vectors as cosine does, and is not misled by a mean that all share.
    return faiss.IndexPQ(size, size // _NUMBERS_PER_CODE, 4, faiss.METRIC_L2)


def _settled(rough: Floats, exact: Floats, limit: int) -> bool:
    """Whether few unscored rows would beat a hit, going by the scored ones.

    The codes' errors are taken to be normal, and rows to grow exponentially more numerous as the
    rough score falls. Data that the codes serve badly is so searched deeper, or exactly.
    """
    last_hit = np.partition(exact, -limit).item(-limit)
    # Inside a tight cluster the codes tell nothing, and hits turn up as late as early.
    if exact[len(exact) * 3 // 5 :].max() >= last_hit:
        return False
    errors = exact - rough
    bias = errors.sum() / len(errors)
    errors -= bias
    spread = math.sqrt(errors @ errors / len(errors)) + 1e-9
    # Both in standard deviations of the error.
    margin = (last_hit - rough.item(-1) - bias) / spread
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
