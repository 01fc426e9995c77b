"""The kinds of work. The import comes first, and the others use what it stored."""

import time
from collections.abc import Callable, Iterator

from benchmarks.corpus import Corpus, ExactSearch
from benchmarks.figures import Figure, timed
from benchmarks.systems import System

BATCH = 1000
LIMIT = 10
_WANTED_RECALL = 0.99
_SEARCHABLE_WITHIN_SECONDS = 120


def import_memories(system: System, corpus: Corpus) -> Figure:
    memories = corpus.memories
    last = (memories.ids[-1], memories.texts[-1])
    batches = memories.batches(BATCH)
    start = time.perf_counter()
    system.store(batches)
    deadline = time.perf_counter() + _SEARCHABLE_WITHIN_SECONDS
    while last not in system.search(memories.vectors[-1], LIMIT):
        if time.perf_counter() > deadline:
            raise TimeoutError("No search finds the last memory.")
        time.sleep(0.01)
    seconds = time.perf_counter() - start
    if (count := system.count()) != len(memories):
        raise ValueError(f"{count:,} of {len(memories):,} memories were stored.")
    return Figure("import", per_second=len(memories) / seconds)


def vector_search(system: System, corpus: Corpus) -> Iterator[Figure]:
    """At the system's defaults, and then at the least effort that gives the wanted recall."""
    exact = ExactSearch(corpus.memories, corpus.queries, LIMIT)

    def measure(setting: str) -> tuple[Figure, float]:
        latency, answers = timed(
            lambda vector: system.search(vector, LIMIT),
            corpus.queries.vectors,
            corpus.warm_ups.vectors,
        )
        recall = exact.recall(answers)
        return Figure("vector search", setting, latency=latency, recall=recall), recall

    default, best_recall = measure("")
    yield default
    best = default
    efforts = system.raise_effort()
    while best_recall < _WANTED_RECALL and (setting := next(efforts, None)):
        figure, recall = measure(setting)
        if recall > best_recall:
            best, best_recall = figure, recall
    if best is not default:
        yield best


WORKLOADS: dict[str, Callable[[System, Corpus], Iterator[Figure]]] = {
    "vector-search": vector_search,
}
