"""A quiet tenant's searches, when idle and while another tenant imports as fast as it can."""

import sys
import time
from collections.abc import Iterator
from itertools import count, cycle, takewhile
from pathlib import Path

from benchmarks import derived, tasks
from benchmarks.arena import Arena, announce
from benchmarks.corpus import LIMIT, Corpus, Rows
from benchmarks.figures import RATE, Figure
from benchmarks.servers import Server
from benchmarks.systems.memoryd import ClientSearcher
from benchmarks.workers import Worker
from memoryd import Client, Memory

# What a memory or a query brings: its vector, or only text for the server to embed.
KINDS = ("vector", "text")
_TEXT_MEMORIES = 2000
_PAUSE_SECONDS = 0.01
# For the import to get going.
_LEAD_SECONDS = 1


def measure(arena: Arena, server: Server, corpus: Corpus) -> Iterator[Figure]:
    announce("Filling the quiet tenant")
    seconds, rows = arena.options.seconds, corpus.memories
    quiet = arena.enter_context(Client(server.address, tenant="quiet", retry_for=0))
    spaces = {kind: quiet.with_options(space=kind) for kind in KINDS}
    spaces["vector"].upsert(_memories(rows, "vector", len(rows)))
    spaces["text"].upsert(_memories(rows, "text", min(len(rows), _TEXT_MEMORIES)))
    factory = f"{ClientSearcher.__module__}:ClientSearcher"
    busy = arena.enter_context(Worker(Path(sys.executable), factory, server.address))
    others, seeds = derived.blends(rows, len(rows)), count()

    def searches(seconds: float) -> dict[str, list[float]]:
        """Of both kinds in turn. No query comes twice, so no embedding is cached."""
        queries = derived.blends(corpus.queries, int(seconds / _PAUSE_SECONDS) + 2, next(seeds))
        spans: dict[str, list[float]] = {kind: [] for kind in KINDS}
        until = time.monotonic() + seconds
        for kind, text, vector in zip(cycle(KINDS), queries.texts, queries.vectors):
            query = {"vector": vector} if kind == "vector" else {"query": text}
            done = tasks.timed(lambda query, space=spaces[kind]: space.search(**query), [query])
            if len(done.answers[0]) != LIMIT:
                raise ValueError("A search came back short.")
            spans[kind] += done.seconds
            if time.monotonic() > until and all(spans.values()):
                break
            time.sleep(_PAUSE_SECONDS)
        return spans

    searches(1)
    for kind, spans in searches(seconds / 2).items():
        yield Figure.latency(f"{kind} search, idle", "memoryd", spans)
    for load in KINDS:
        announce(f"Searching beside a {load} import")
        busy.begin(_import, others, load, time.monotonic() + _LEAD_SECONDS + seconds)
        time.sleep(_LEAD_SECONDS)
        during = searches(seconds)
        yield Figure(f"{load} import", "memoryd", busy.result(), RATE)
        for kind, spans in during.items():
            yield (figure := Figure.latency(f"{kind} search, {load} import", "memoryd", spans))
            yield Figure(f"p99 {figure.work}", "memoryd", figure.p99, "ms")


def _memories(rows: Rows, kind: str, size: int = sys.maxsize) -> Iterator[Memory]:
    """The rows over and over. A number makes each text new to the embedding cache."""
    for number in range(size):
        place = number % len(rows)
        vector = rows.vectors[place] if kind == "vector" else None
        yield Memory(f"{rows.texts[place]} ({number // len(rows)})", vector=vector)


def _import(busy: ClientSearcher, rows: Rows, kind: str, until: float) -> float:
    """Returns its rate, once the server has nothing left to do for it."""
    client, start = busy.client.with_options(tenant="busy", space=kind), time.monotonic()
    memories = _memories(rows, kind)
    stored = client.upsert(takewhile(lambda _: time.monotonic() < until, memories)).count
    client.search(rows.texts[0])
    return stored / (time.monotonic() - start)
