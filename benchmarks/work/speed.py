"""The work at one size, on systems that all hold the same memories."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks import derived, tasks
from benchmarks.arena import Arena, Contestant, Series, announce, in_turns
from benchmarks.corpus import FILTERS, Corpus, Rows
from benchmarks.figures import RATE, Figure
from benchmarks.servers import MEMORYD, environment
from benchmarks.systems import name_of
from benchmarks.systems.memoryd import Memoryd
from benchmarks.work.searching import SEARCH, hybrid_series, vector_series
from benchmarks.work.throughput import throughput

WORK = ("import", "snapshot", "search", "filters", "hybrid", "throughput", "command", "write")
_COMMAND_RUNS = 15
_WRITES = 200


def measure(arena: Arena, corpus: Corpus, work: set[str]) -> Iterator[Figure]:
    """The import always runs. Writes come last, as they change the exact answers."""
    contestants = [arena.open(label, corpus) for label in arena.options.systems]
    ours = [each for each in contestants if each.name == "memoryd"]
    # The slow peers go first, so that the figures that are held against each other are close.
    imports = [each.import_corpus("import") for each in contestants[::-1]]
    # It imports as "memoryd" does.
    yield from (each for each in imports[::-1] if name_of(each.system) != "memoryd-calls")
    arena.descriptions.update({each.label: each.get("description") for each in contestants})
    if "snapshot" in work:
        for each in ours:
            yield from _snapshot(arena, each)
    if work & {"search", "filters", "hybrid", "throughput"}:
        yield from _searches(arena, contestants, work)
    if "throughput" in work:
        yield from throughput(arena, [each for each in contestants if each.entry.searcher])
    if "command" in work:
        for each in ours:
            yield from _command(each)
    if "write" in work:
        yield from _writes(contestants, corpus)


def _searches(arena: Arena, contestants: Sequence[Contestant], work: set[str]) -> list[Figure]:
    seconds = arena.options.seconds
    plain = vector_series(SEARCH, contestants, seconds)
    series = [arena.bare_calls(contestants[0].corpus), *plain]
    for share in FILTERS if "filters" in work else ():
        series += vector_series(f"filter keeps {share}", contestants, seconds, share)
    if "hybrid" in work:
        series += hybrid_series("hybrid search", plain, seconds)
    return in_turns(series)


def _writes(contestants: Sequence[Contestant], corpus: Corpus) -> list[Figure]:
    rows = derived.blends(corpus.warm_ups, _WRITES).batches(1)
    note = "recall is the share that was found"
    return in_turns(
        [
            Series("write, then search", each, tasks.write_and_find, rows, recall=mean, note=note)
            for each in contestants
        ]
    )


def _snapshot(arena: Arena, source: Contestant) -> Iterator[Figure]:
    announce(f"{source.label}: snapshot")
    memories = source.corpus.memories
    with arena.inner() as inner:
        path, empty = inner.folder() / "snapshot", inner.open(source.label, source.corpus)
        saving = source.run(_save, path)
        note = f"{path.stat().st_size / 2**20:,.0f} MiB"
        yield Figure("snapshot save", source.label, len(memories) / saving, RATE, note=note)
        restoring = empty.run(_restore, path, memories[-5:], len(memories))
        yield Figure("snapshot restore", source.label, len(memories) / restoring, RATE)


def _save(system: Memoryd, path: Path) -> float:
    return tasks.timed(system.client.save_snapshot, [path]).seconds[0]


def _restore(system: Memoryd, path: Path, last: Rows, total: int) -> float:
    start = time.perf_counter()
    system.client.restore_snapshot(path)
    tasks.await_last(system, last)
    seconds = time.perf_counter() - start
    tasks.check_count(system, total)
    return seconds


def _command(contestant: Contestant) -> Iterator[Figure]:
    announce(f"{contestant.label}: command")
    id = contestant.corpus.memories.ids[0]
    get = [MEMORYD, "get", id, f"--server={contestant.get('server.address')}"]
    pair = [get, [sys.executable, "-c", "import grpc"]]
    run = partial(subprocess.check_output, env=environment(), text=True)
    seconds, outputs = tasks.timed(run, pair * _COMMAND_RUNS, pair)
    if id not in outputs[0]:
        raise ValueError("`memoryd get` did not print the memory.")
    yield Figure.latency("memoryd get", contestant.label, seconds[::2])
    yield Figure.latency("import grpc", "Python", seconds[1::2])
