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
# A filter that keeps so few numbers, or so small a share, has its rows scored exactly.
_PICKED_NUMBERS = _EXACT_NUMBERS // 4
_PICKED_SHARE = 0.025
# From this share on, a deeper scan of all rows costs less than one that asks the filter of each.
_SIFTED_SHARE = 0.06
_NUMBERS_PER_CODE = 4
_TRAINING_ROWS = 2048
_FEWEST_TRAINING_ROWS = 128
# The newest rows are scanned exactly until there are enough to be worth packing.
_LONGEST_TAIL = 32
_MERGING_COST = 8
_LEAST_DEPTH = 72
_DEPTH_A_HIT = 5
# The share of hits that any one search may expect to miss. Most expect far fewer.
_MISSED_SHARE = 0.02
# Vectors have drifted if their codes' squared error is this many times that of the training's.
_DRIFTED_ERROR = 1.3
_JUDGED_ROWS = 32
# From this many times the error of new centroids, coding every vector again is worth its cost.
_OUTDATED_ERROR = 1.07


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
        self._count = 0

    @classmethod
    def trained(cls, vectors: Vectors, places: Rows) -> "Scan":
        """For the vectors at these places. It holds no codes yet."""
        sample = _sample(vectors, places)
        flat = _quantiser(sample.shape[1])
        flat.pq.cp.niter = 6
        flat.pq.cp.min_points_per_centroid = 1
        flat.train(sample)
        scan = cls(faiss.vector_to_array(flat.pq.centroids))
        scan.error = scan._error(sample, flat.sa_encode(sample))
        return scan

    def successor(self, vectors: Vectors, places: Rows) -> "Scan":
        """For the vectors at these places, with new centroids only if they serve clearly better."""
        fresh, sample = Scan.trained(vectors, places), _sample(vectors, places)
        error = self._error(sample, self._flat.sa_encode(sample))
        return fresh if error > _OUTDATED_ERROR * fresh.error else Scan(self.centroids, error)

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
            # Merging costs many times more for each code than packing does.
            if len(waiting) * _MERGING_COST > self._count:
                self._packed = self._pack(self.codes.values)
            else:
                self._packed.merge_from(self._pack(waiting))
            self._count += len(waiting)

    def _pack(self, codes: Codes) -> Any:
        flat: Any = faiss.clone_index(self._flat)
        if len(codes):
            flat.add_sa_codes(codes)
        packed: Any = faiss.IndexPQFastScan(flat)
        # It would point into `flat`, and only other kinds of search read it.
        packed.orig_codes = None
        # Collects the best in a reservoir, which is quicker than a heap at these depths.
        packed.implem = 13
        return packed

    def _error(self, units: Floats, codes: Codes) -> float:
        errors = (self._flat.sa_decode(codes) - units).ravel()
        return float(errors @ errors) / len(units)

    def nearest(
        self, vectors: Vectors, allowed: Chosen, vector: Floats, limit: int
    ) -> tuple[Rows, Floats]:
        """As `exactly`, though it may miss a few."""
        coded, count = self._count, allowed.count
        if count * len(vector) <= _PICKED_NUMBERS or count <= _PICKED_SHARE * coded:
            return exactly(vectors, allowed, vector)
        # The more rows there are, the more of them the codes' errors put ahead of a hit.
        depth = max(_LEAST_DEPTH, round(count**0.6 / 8)) + _DEPTH_A_HIT * max(limit - 10, 0)
        while depth < count // 4:
            rows, distances = self._rough(allowed, vector, depth)
            if len(rows) <= limit:
                break
            exact = vectors.scores_at(rows, vector)
            if _settled(distances, exact, limit):
                if coded == allowed.among:
                    return rows, exact
                tail = coded + allowed.mask[coded:].nonzero()[0]
                late = vectors.scores_at(tail, vector)
                return np.concatenate((rows, tail)), np.concatenate((exact, late))
            depth *= 4
        return exactly(vectors, allowed, vector)

    def _rough(self, allowed: Chosen, vector: Floats, depth: int) -> tuple[Rows, Floats]:
        """About `depth` allowed rows, nearest first, with their codes' squared distances."""
        share, padded = allowed.count / allowed.among, _padded(vector[None])
        if share >= _SIFTED_SHARE:
            distances, rows = self._packed.search(padded, min(round(depth / share), self._count))
            if allowed.everything and rows.item(-1) >= 0:
                return rows[0], distances[0]
            found = (allowed.mask.take(rows[0]) & (rows[0] >= 0)).nonzero()[0]
            # Fewer mean that the filter and the query are of different topics.
            if len(found) >= depth * 2 // 3:
                return rows.take(found), distances.take(found)
        bits, options = allowed.bits, faiss.SearchParameters()
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        options.sel = selector
        distances, rows = self._packed.search(padded, depth, params=options)
        found = (rows[0] >= 0).nonzero()[0]
        return rows.take(found), distances.take(found)


def exactly(vectors: Vectors, allowed: Chosen, vector: Floats) -> tuple[Rows, Floats]:
    """Allowed places in any order, among them the nearest, with their exact scores."""
    rows = allowed.rows
    if len(rows) * 2 < allowed.among:
        return rows, vectors.scores_at(rows, vector)
    scores = vectors.scores(allowed.among, vector)
    return rows, scores if allowed.everything else scores.take(rows)


def _sample(vectors: Vectors, places: Rows) -> Floats:
    picked = np.random.default_rng(0).choice(places, min(len(places), _TRAINING_ROWS), False)
    return _padded(vectors.take(np.sort(picked)))


def _quantiser(size: int) -> Any:
    # Distance orders unit vectors as cosine does, and is not misled by a mean that all share.
    return faiss.IndexPQ(size, size // _NUMBERS_PER_CODE, 4, faiss.METRIC_L2)


def _settled(distances: Floats, exact: Floats, limit: int) -> bool:
    """Whether few unscored rows would beat a hit, going by the scored ones.

    The codes' errors are taken to be normal, and rows to grow exponentially more numerous as the
    rough score falls. Data that the codes serve badly is so searched deeper, or exactly.
    """
    count, ordered = len(exact), exact.copy()
    ordered.partition(-limit)
    last_hit = ordered.item(-limit)
    # Inside a tight cluster the codes tell nothing, and hits turn up as late as early.
    if np.count_nonzero(exact[count * 3 // 5 :] >= last_hit) > limit // 16:
        return False
    # The rough score is minus half the distance, but for a constant. Unscored rows will err as
    # the later ones do, and less than the nearest.
    errors = distances[count // 4 :] * 0.5
    errors += exact[count // 4 :]
    bias = float(np.add.reduce(errors)) / len(errors)
    errors -= bias
    spread = math.sqrt(float(errors.dot(errors)) / len(errors)) + 1e-9
    half, edge, last = (distances.item(at) / -2 for at in (count // 2, count * 7 // 10, -1))
    # Both in standard deviations of the error.
    margin = (last_hit - last - bias) / spread
    # How far the rough score falls as the rows double: overall, or at the edge of a cluster.
    doubling = min(half - last, 2 * (edge - last)) / spread
    if doubling < 0.05 or margin <= 0:
        return False
    growth = math.log(2) / doubling
    reach = math.exp(growth * (growth / 2 - margin)) * _above(margin - growth) - _above(margin)
    return count * reach < _MISSED_SHARE * limit


def _above(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


def _padded(rows: Floats) -> NDArray[np.float32]:
    missing = -rows.shape[1] % _NUMBERS_PER_CODE
    return np.pad(rows, ((0, 0), (0, missing))) if missing else rows
