"""What every system is given, and the exact answers that its own are held against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

# Sums of float32 differ by this much with their order.
_TIE = 1e-6


@dataclass(frozen=True)
class Rows:
    ids: list[str]
    texts: list[str]
    # Of unit length, so that a dot product is a cosine.
    vectors: Vectors

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows(self.ids[part], self.texts[part], self.vectors[part])

    def batches(self, size: int) -> list["Rows"]:
        return [self[start : start + size] for start in range(0, len(self), size)]


@dataclass(frozen=True)
class Corpus:
    """No text is in it twice."""

    memories: Rows
    queries: Rows
    warm_ups: Rows


class ExactSearch:
    def __init__(self, memories: Rows, queries: Rows, limit: int) -> None:
        self._memories = memories
        self._queries = queries
        self._limit = limit
        self._places = {id: place for place, id in enumerate(memories.ids)}
        self._least_similarities = np.concatenate(
            [
                np.partition(batch.vectors @ memories.vectors.T, -limit)[:, -limit].copy()
                for batch in queries.batches(100)
            ]
        )

    def recall(self, answers: Sequence[Sequence[tuple[str, str]]]) -> float:
        """The share of the best matches found, given each query's hits as ids and contents.

        A hit that ties with the last of the best counts as one of them.
        """
        found = 0
        for query, least, hits in zip(
            self._queries.vectors, self._least_similarities, answers, strict=True
        ):
            if any(self._memories.texts[self._places[id]] != content for id, content in hits):
                raise ValueError("A hit came without its content.")
            places = list({self._places[id] for id, _ in hits[: self._limit]})
            found += int((self._memories.vectors[places] @ query >= least - _TIE).sum())
        return found / (len(answers) * self._limit)
