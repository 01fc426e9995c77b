"""Asks a real server process, over gRPC."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.recall import launcher
from benchmarks.recall.labelled import Answers, Labelled, Question
from benchmarks.recall.pools import Weights
from benchmarks.recall.vectors import VectorCache
from benchmarks.servers import memoryd_server
from memoryd import Client, in_scope


@contextmanager
def server(folder: Path, *flags: str, weights: Weights | None = None) -> Iterator[Client]:
    module = [launcher.__name__, json.dumps(weights)] if weights else ["memoryd_server"]
    with (
        memoryd_server(folder, *flags, module=module) as running,
        Client(running.address, timeout=600) as client,
    ):
        yield client


def store(client: Client, labelled: Labelled, cache: VectorCache) -> None:
    """In the set's own space."""
    space = client.with_options(space=labelled.name)
    if rejections := space.upsert(cache.memories(labelled)).rejections:
        raise SystemExit(f"{labelled.name}: {rejections[0].message}")


def answer(client: Client, question: Question, **options: Any) -> list[str]:
    scope = in_scope(question.scope)
    hits = client.search(question.query, filter=scope, time=question.time, **options)
    return [hit.memory.id for hit in hits]


def answers(client: Client, labelled: Labelled, **options: Any) -> Answers:
    space = client.with_options(space=labelled.name)
    return [answer(space, question, **options) for question in labelled.questions]
