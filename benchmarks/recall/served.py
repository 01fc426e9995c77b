"""Asks a real server process, over gRPC."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.recall import launcher
from benchmarks.recall.labelled import Answers, Labelled, Question
from benchmarks.recall.pools import Weights
from benchmarks.recall.vectors import VectorCache
from benchmarks.servers import memoryd_server
from memoryd import Client, in_scope
from memoryd.searches import Mode


@contextmanager
def server(folder: Path, index: str, weights: Weights | None = None) -> Iterator[Client]:
    module = [launcher.__name__, json.dumps(weights)] if weights else ["memoryd_server"]
    with (
        memoryd_server(folder, f"--index={index}", module=module) as running,
        Client(running.address, timeout=600) as client,
    ):
        yield client


def store(client: Client, labelled: Labelled, cache: VectorCache) -> Client:
    """Returns a client of the set's own space."""
    client = space_of(client, labelled)
    if rejections := client.upsert(cache.memories(labelled)).rejections:
        raise SystemExit(f"{labelled.name}: {rejections[0].message}")
    return client


def space_of(client: Client, labelled: Labelled) -> Client:
    return client.with_options(space=labelled.name)


def answer(client: Client, question: Question, mode: Mode | None = None) -> list[str]:
    scope = in_scope(question.scope)
    hits = client.search(question.query, filter=scope, time=question.time, mode=mode)
    return [hit.memory.id for hit in hits]


def answers(client: Client, labelled: Labelled, mode: Mode | None = None) -> Answers:
    return [answer(client, question, mode) for question in labelled.questions]


def left_out(
    folder: Path, index: str, sets: Sequence[Labelled], weights: dict[str, Weights]
) -> list[Answers]:
    """Starts the server again for each conversation, with its weights. The sets are stored."""
    found: list[dict[Question, list[str]]] = [{} for _ in sets]
    for scope, own in weights.items():
        with server(folder, index, own) as client:
            for labelled, known in zip(sets, found, strict=True):
                part = labelled.within(scope)
                known.update(
                    zip(part.questions, answers(space_of(client, part), part), strict=True)
                )
    return [
        [known[question] for question in labelled.questions]
        for labelled, known in zip(sets, found, strict=True)
    ]
