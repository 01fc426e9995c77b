"""Each question's candidates and their signals, taken from an engine in this process.

Weights do not change which memories are candidates, so one pass serves any number of fits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.recall.labelled import LIMIT, Answers, Labelled, Question
from benchmarks.recall.vectors import VectorCache
from memoryd import Search, in_scope
from memoryd.memories import encode_memory
from memoryd.searches import encode_search
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import factory
from memoryd_server.engine import Engine
from memoryd_server.engine.names import find_space
from memoryd_server.model.callers import Caller
from memoryd_server.ranking import fusion
from memoryd_server.ranking.signals import Signals
from memoryd_server.settings import Settings

Weights = dict[str, float]

_TENANT = _SPACE = "default"
_BATCH = 1000


@dataclass(frozen=True)
class Pools:
    labelled: Labelled
    # For each question, its candidates' ids, and a row of their values for each signal.
    ids: list[list[str]]
    values: list[NDArray[Any]]

    def answers(self, weights: dict[str, Weights]) -> Answers:
        """`weights` has those for each scope."""
        rows = {scope: np.array(list(each.values())) for scope, each in weights.items()}
        return [
            [ids[row] for row in np.argsort(-rows[question.scope] @ values, kind="stable")[:LIMIT]]
            for question, ids, values in zip(
                self.labelled.questions, self.ids, self.values, strict=True
            )
        ]


def of(labelled: Labelled, cache: VectorCache) -> Pools:
    with loaded(labelled, cache) as engine:
        return gather(labelled, engine)


def search_for(question: Question) -> Search:
    return Search(question.query, filter=in_scope(question.scope), time=question.time)


@contextmanager
def loaded(labelled: Labelled, cache: VectorCache) -> Iterator[Engine]:
    memories = list(map(encode_memory, cache.memories(labelled)))
    with (
        TemporaryDirectory() as folder,
        factory.engine(Settings(Path(folder), store="memory:")) as engine,
    ):
        for start in range(0, len(memories), _BATCH):
            request = pb.UpsertRequest(space=_SPACE, memories=memories[start : start + _BATCH])
            engine.writes.upsert(Caller(_TENANT), request).commit()
        yield engine


def gather(labelled: Labelled, engine: Engine) -> Pools:
    seen: list[tuple[list[int], NDArray[Any]]] = []
    values_of = fusion.Fusion.values

    def watched(self: fusion.Fusion, signals: Signals) -> NDArray[Any]:
        values = values_of(self, signals)
        seen[-1] = signals["key"].tolist(), values.astype(np.float32)
        return values

    with patch.object(fusion.Fusion, "values", watched):
        for question in labelled.questions:
            seen.append(([], np.empty((len(fusion.WEIGHTS), 0))))
            engine.search.pages(Caller(_TENANT), encode_search(search_for(question), _SPACE))
    with engine.store.read(_TENANT) as reader:
        space = find_space(reader, _SPACE)
        assert space
        records = reader.by_keys(space, sorted({key for keys, _ in seen for key in keys}))
        id_of = {record.key: record.memory.id for record in records}
    ids = [[id_of[key] for key in keys] for keys, _ in seen]
    return Pools(labelled, ids, [values for _, values in seen])
