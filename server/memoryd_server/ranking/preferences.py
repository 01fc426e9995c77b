"""What a request may add to relevance: recency, importance and diversity.

Each weight is in units of `scale`, the score of a clear match.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.analysis import passages, traits
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.words import MINOR
from memoryd_server.model import vectors
from memoryd_server.model.records import Record
from memoryd_server.ranking.signals import Signals


class Preferences(NamedTuple):
    recency: float
    half_life: float
    importance: float
    diversity: float
    now: int

    @property
    def any(self) -> bool:
        return bool(self.recency or self.importance or self.diversity)

    def shares(self, signals: Signals, scale: float) -> dict[str, NDArray[Any]]:
        shares = {}
        if self.recency:
            age = np.maximum(float(self.now) - signals["created"], 0)
            shares["recency"] = self.recency * scale * 0.5 ** (age / self.half_life)
        if self.importance:
            importance = signals["traits"][:, traits.IMPORTANCE].astype(np.float64)
            shares["importance"] = self.importance * scale * importance
        return shares


def diversify(
    records: Iterable[Record], scores: NDArray[Any], weight: float, limit: int
) -> tuple[list[int], list[float]]:
    """Maximal marginal relevance: the rows chosen, in order, and what each loses for being like
    one chosen before it."""
    likeness = _likeness(Documents(list(map(_opening, records))))
    nearest, left = np.zeros(len(scores)), scores.copy()
    rows, losses = [], []
    for _ in range(min(limit, len(scores))):
        row = int((left - weight * nearest).argmax())
        rows.append(row)
        losses.append(float(weight * nearest[row]))
        left[row] = -np.inf
        nearest = np.maximum(nearest, likeness[row])
    return rows, losses


def _opening(record: Record) -> Record:
    """All that is compared, so that many large memories take little room."""
    content = record.memory.content[: passages.CHARACTERS]
    return Record(record.key, Memory(content=content), vectors.of(record.memory)[:1])


def _likeness(documents: Documents) -> NDArray[Any]:
    """The cosine of each pair's first vectors, or of their sets of words if any has no vector."""
    if documents["windows"].all():
        units = documents.vectors.values[documents["windows"].cumsum() - documents["windows"]]
        cosines: NDArray[Any] = units @ units.T
        return cosines
    run, size = documents.words.whole(), len(documents)
    shared = np.zeros((size, size), np.float32)
    for word in np.flatnonzero((run.hashes & MINOR == 0) & (np.diff(run.bounds) > 1)).tolist():
        holders = run.rows[run.bounds[word] : run.bounds[word + 1]]
        shared[np.ix_(holders, holders)] += 1
    major = (run.hashes & MINOR == 0).repeat(np.diff(run.bounds))
    lengths = np.sqrt(np.maximum(np.bincount(run.rows[major], minlength=size), 1))
    overlaps: NDArray[Any] = shared / np.outer(lengths, lengths)
    return overlaps
