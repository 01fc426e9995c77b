"""Each question's candidates and their signals, taken from an engine in this process.

Weights do not change which memories are candidates, so one pass serves any number of fits.
"""

from collections.abc import Iterator, Sequence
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
from memoryd_server.ranking import fusion, relevance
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
    # For each question, what the relevance of its candidates is worked out from.
    measures: list[relevance.Measures]

    def best(self, weights: Weights) -> list[NDArray[Any]]:
        row = np.array(list(weights.values()))
        return [np.argsort(-row @ values, kind="stable")[:LIMIT] for values in self.values]

    def answers(self, weights: Weights) -> Answers:
        pairs = zip(self.ids, self.best(weights), strict=True)
        return [[ids[row] for row in rows] for ids, rows in pairs]


def of(sets: Sequence[Labelled], cache: VectorCache) -> list[Pools]:
    """The sets have the same memories."""
    with _loaded(sets[0], cache) as engine:
        return [_gather(each, engine) for each in sets]


def _search_for(question: Question) -> Search:
    return Search(question.query, filter=in_scope(question.scope), time=question.time)


@contextmanager
def _loaded(labelled: Labelled, cache: VectorCache) -> Iterator[Engine]:
    memories = list(map(encode_memory, cache.memories(labelled)))
    with (
        TemporaryDirectory() as folder,
        factory.engine(Settings(Path(folder), store="memory:")) as engine,
    ):
        for start in range(0, len(memories), _BATCH):
            request = pb.UpsertRequest(space=_SPACE, memories=memories[start : start + _BATCH])
            engine.writes.upsert(Caller(_TENANT), request).commit()
        yield engine


def _gather(labelled: Labelled, engine: Engine) -> Pools:
    keys: list[list[int]] = []
    values: list[NDArray[Any]] = []
    measures: list[relevance.Measures] = []
    values_of, measures_of = fusion.Fusion.values, relevance.measured

    def watched_values(self: fusion.Fusion, signals: Signals, match: fusion.Match) -> Any:
        found = values_of(self, signals, match)
        keys[-1], values[-1] = signals["key"].tolist(), np.array([*found.values()], np.float32)
        return found

    def watched_measures(*arguments: Any, **keywords: Any) -> relevance.Measures:
        measures[-1] = measures_of(*arguments, **keywords)
        return measures[-1]

    with (
        patch.object(fusion.Fusion, "values", watched_values),
        patch.object(relevance, "measured", watched_measures),
    ):
        for question in labelled.questions:
            keys.append([])
            values.append(np.empty((len(fusion.WEIGHTS), 0)))
            measures.append({})
            engine.search.pages(Caller(_TENANT), encode_search(_search_for(question), _SPACE))
    with engine.store.read(_TENANT) as reader:
        space = find_space(reader, _SPACE)
        assert space
        records = reader.by_keys(space, sorted({key for each in keys for key in each}))
        id_of = {record.key: record.memory.id for record in records}
    return Pools(labelled, [[id_of[key] for key in each] for each in keys], values, measures)
