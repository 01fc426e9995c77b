"""A quiet tenant's reads and writes, when idle and beside each of another tenant's heavy calls."""

import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path

from benchmarks import derived
from benchmarks.arena import Arena, announce
from benchmarks.corpus import LIMIT, Corpus
from benchmarks.figures import Figure
from benchmarks.footprint import Peak
from benchmarks.servers import Server, memoryd_server
from benchmarks.soak.heavy import Heavy
from benchmarks.workers import Worker
from memoryd import Client, Memory

READS = ("search", "get")
_READ_PAUSE_SECONDS, _WRITE_PAUSE_SECONDS = 0.01, 0.1
_QUERIES = 20_000


def _timed(step: Callable[[int], object], pause: float, until: Future[str]) -> list[float]:
    """At least twice."""
    spans: list[float] = []
    while len(spans) < 2 or not until.done():
        start = time.perf_counter()
        step(len(spans))
        spans.append(time.perf_counter() - start)
        time.sleep(pause)
    return spans


def measure(arena: Arena, server: Server, corpus: Corpus) -> Iterator[Figure]:
    announce("Filling the quiet tenant")
    options, rows = arena.options, corpus.memories
    quiet = arena.enter_context(Client(server.address, tenant=uuid.uuid4().hex, retry_for=0))
    fields = zip(rows.texts, rows.ids, rows.vectors, strict=True)
    quiet.upsert(Memory(text, id=id_, vector=vector) for text, id_, vector in fields)
    written = quiet.with_options(space="written")
    queries, asked = derived.blends(corpus.queries, _QUERIES).vectors, count()

    def read(number: int) -> None:
        if READS[number % 2] == "get":
            whole = quiet.get(rows.ids[next(asked) % len(rows)]) is not None
        else:
            whole = len(quiet.search(vector=queries[next(asked) % _QUERIES])) == LIMIT
        if not whole:
            raise ValueError("A read came back short.")

    def write(_: int) -> None:
        written.add("a note", vector=[1, 0])

    def beside(work: Callable[[], str]) -> tuple[dict[str, list[float]], list[float], str]:
        with ThreadPoolExecutor(2) as pool:
            working = pool.submit(work)
            writes = pool.submit(_timed, write, _WRITE_PAUSE_SECONDS, working)
            reads = _timed(read, _READ_PAUSE_SECONDS, working)
        return (
            {kind: reads[n::2] for n, kind in enumerate(READS)},
            writes.result(),
            working.result(),
        )

    def idle(seconds: float) -> dict[str, list[float]]:
        return beside(lambda: str(time.sleep(seconds)))[0]

    idle(1)
    for kind, spans in idle(options.seconds / 4).items():
        yield Figure.latency(f"quiet {kind}, idle", "memoryd", spans)

    replica = server
    if any("postgres" in flag for flag in options.flags):
        replica = arena.enter_context(memoryd_server(arena.folder(), *options.flags))
    arguments = [server.address, replica.address], options.scale, options.seconds / 2
    heavy = arena.enter_context(
        Worker(Path(sys.executable), f"{Heavy.__module__}:Heavy", *arguments)
    )
    for load in options.loads:
        announce(f"Beside {load}")
        heavy(Heavy.prepare, load)
        peak, start = Peak(server.pid), time.monotonic()
        reads, writes, note = beside(lambda: heavy(Heavy.work))
        yield Figure(load, "memoryd", time.monotonic() - start, "s", note=f"{note}; {peak}")
        heavy(Heavy.finish)
        for kind, spans in reads.items():
            figure = Figure.latency("", "memoryd", spans)
            assert figure.p99 is not None
            yield Figure(f"p99 quiet {kind}, {load}", "memoryd", figure.p99, "ms", calls=len(spans))
        yield Figure(f"longest quiet write, {load}", "memoryd", max(writes), "s", calls=len(writes))
