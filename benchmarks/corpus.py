"""What every system is given, and the exact answers that its own are held against."""

import random
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
# Ids and contents, best first.
Hits = list[tuple[str, str]]

LIMIT = 10
BATCH = 1000
WANTED_RECALL = 0.99
# Each memory's labels, and how many values each takes.
LABELS = {"tenth": 10, "hundredth": 100, "thousandth": 1000}
# By the share that it keeps: a filter's label, and how many of its values pass.
FILTERS = {
    "50%": ("tenth", 5),
    "10%": ("tenth", 1),
    "1%": ("hundredth", 1),
    "0.1%": ("thousandth", 1),
}

# Sums of float32 differ by this much with their order.
_TIE = 1e-6
_SCORES_AT_ONCE = 50_000_000
_QUERY_WORDS = 8


def make_ids(chance: random.Random, count: int) -> list[str]:
    return [str(uuid.UUID(int=chance.getrandbits(128), version=4)) for _ in range(count)]


def unit(vectors: Vectors) -> Vectors:
    lengths: Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / lengths


class Where(NamedTuple):
    label: str
    values: list[int]


class Query(NamedTuple):
    """With a text, the search is hybrid."""

    vector: Vectors
    where: Where | None = None
    text: str = ""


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

    def take(self, places: Sequence[int] | NDArray[np.intp]) -> "Rows":
        ids, texts = ([column[place] for place in places] for column in (self.ids, self.texts))
        return Rows(ids, texts, self.vectors[places])

    def batches(self, size: int = BATCH) -> list["Rows"]:
        return [self[start : start + size] for start in range(0, len(self), size)]

    @cached_property
    def places(self) -> dict[str, int]:
        return {id: place for place, id in enumerate(self.ids)}

    @cached_property
    def labels(self) -> list[dict[str, int]]:
        """They follow from the random ids, so they have nothing to do with the topics."""
        numbers = (int(id[-12:], 16) for id in self.ids)
        return [{name: number % count for name, count in LABELS.items()} for number in numbers]

    def queries(self) -> list[Query]:
        return [Query(vector) for vector in self.vectors]

    def filtered_queries(self, share: str) -> list[Query]:
        """Each draws its filter's values anew."""
        (label, passing), chance = FILTERS[share], random.Random(0)
        return [
            Query(vector, Where(label, chance.sample(range(LABELS[label]), passing)))
            for vector in self.vectors
        ]

    def hybrid_queries(self) -> list[Query]:
        return [
            Query(vector, text=" ".join(re.findall(r"\w+", text)[:_QUERY_WORDS]))
            for text, vector in zip(self.texts, self.vectors, strict=True)
        ]


@dataclass(frozen=True)
class Corpus:
    """No query is among the memories."""

    memories: Rows
    queries: Rows
    warm_ups: Rows


class ExactSearch:
    """The true nearest memories, for queries that filter on one label or on none."""

    def __init__(self, memories: Rows, queries: Sequence[Query]) -> None:
        self._memories, self._queries = memories, queries
        where = queries[0].where
        values = np.array([each[where.label] for each in memories.labels] if where else [])
        self._best: list[Vectors] = []
        step = _SCORES_AT_ONCE // len(memories)
        for start in range(0, len(queries), step):
            part = queries[start : start + step]
            scores = np.array([query.vector for query in part]) @ memories.vectors.T
            for query, row in zip(part, scores, strict=True):
                kept = row[np.isin(values, query.where.values)] if query.where else row
                best = np.partition(kept, -LIMIT)[-LIMIT:] if len(kept) > LIMIT else kept
                self._best.append(best.copy())

    def recall(self, answers: Sequence[Hits]) -> float:
        """The share of the best matches found, given the hits of the first queries.

        A hit that ties with the last of the best counts as one of them.
        """
        memories, found, wanted = self._memories, 0, 0
        for query, best, hits in zip(self._queries, self._best, answers, strict=False):
            if any(memories.texts[memories.places[id]] != content for id, content in hits):
                raise ValueError("A hit came without its content.")
            places = list({memories.places[id] for id, _ in hits[:LIMIT]})
            if (where := query.where) and any(
                memories.labels[place][where.label] not in where.values for place in places
            ):
                raise ValueError("A hit does not pass the filter.")
            near = memories.vectors[places] @ query.vector >= best.min(initial=1) - _TIE
            found += min(int(near.sum()), len(best))
            wanted += len(best)
        return found / wanted if wanted else 1.0
