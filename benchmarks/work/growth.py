"""How memoryd holds up as its memories grow in number, width and length, and as they change."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import derived, tasks
from benchmarks.arena import Arena, Contestant, announce, in_turns
from benchmarks.corpus import Corpus, Rows
from benchmarks.figures import RATE, Figure
from benchmarks.footprint import anonymous_mib
from benchmarks.systems import name_of
from benchmarks.systems.memoryd import Memoryd
from benchmarks.work.reads import reads
from benchmarks.work.searching import SEARCH, hybrid_series, vector_series
from benchmarks.work.tenants import tenants

WORK = ("large", "restart", "reads", "tenants", "wide", "long", "replaced", "drift")
SHAPES = {
    "1,536 numbers": ("wide", partial(derived.widened, numbers=1536)),
    "3,072 numbers": ("wide", partial(derived.widened, numbers=3072)),
    "10 KB contents": ("long", partial(derived.lengthened, characters=10_000)),
}
_REPLACEMENTS = 5


def measure(arena: Arena, corpus: Corpus, work: set[str]) -> Iterator[Figure]:
    steps = [
        partial(step, label=label)
        for label in arena.options.systems
        if name_of(label) == "memoryd"
        for names, step in [
            ({"large", "restart", "reads"}, partial(_large, work=work)),
            ({"tenants"}, tenants),
            ({"replaced"}, _replaced),
            ({"drift"}, _drift),
        ]
        if names & work
    ]
    steps += [partial(_shaped, shape=shape) for shape, (name, _) in SHAPES.items() if name in work]
    for step in steps:
        with arena.inner() as inner:
            yield from step(inner, corpus)


def _large(arena: Arena, corpus: Corpus, label: str, work: set[str]) -> Iterator[Figure]:
    size = arena.options.large
    small, large = arena.open(label, corpus), arena.open(label, derived.enlarged(corpus, size))
    yield small.import_corpus("import, small")
    empty = anonymous_mib(large.get("server.pid"))
    yield (imported := large.import_corpus("import, large"))
    yield Figure("import time, large", label, size / imported.value, "s")
    if "large" in work:
        yield from in_turns(
            vector_series(f"{SEARCH}, small", [small]) + vector_series(f"{SEARCH}, large", [large])
        )
        full = anonymous_mib(large.get("server.pid"))
        note = f"from {empty:,.0f} MiB to {full:,.0f} MiB"
        yield Figure("RAM a memory", label, (full - empty) * 2**20 / size, "bytes", note=note)
    if "restart" in work:
        last = large.corpus.memories[-1000:]
        for name, kill in (("restart after a stop", False), ("restart after kill -9", True)):
            announce(f"{label}: {name}")
            stopping, starting = large.run(_restart, last, size, kill)
            yield Figure(name, label, starting, "s", note=f"stopping took {stopping:.1f} s")
    if "reads" in work:
        yield from reads(small, large)


def _restart(system: Memoryd, last: Rows, total: int, kill: bool) -> tuple[float, float]:
    """The seconds to stop, and from the new process's start to its first right answer."""
    # So that the server has writes of the last moment to account for.
    last = replace(last, texts=[f"{text} ({kill})" for text in last.texts])
    system.add(last)
    start = time.perf_counter()
    if kill:
        system.server.kill()
    system.close()
    stopped = time.perf_counter()
    system.start()
    tasks.await_last(system, last)
    seconds = stopped - start, time.perf_counter() - stopped
    tasks.check_count(system, total)
    return seconds


def _shaped(arena: Arena, corpus: Corpus, shape: str) -> Iterator[Figure]:
    options, (name, derive) = arena.options, SHAPES[shape]
    corpus = derive(replace(corpus, memories=corpus.memories[: getattr(options, name)]))
    labels = [label for label in options.systems if name_of(label) in ("memoryd", "chroma")]
    if contestants := [arena.open(label, corpus) for label in labels]:
        for each in contestants:
            yield each.import_corpus(f"import, {shape}")
        yield from in_turns(vector_series(f"{SEARCH}, {shape}", contestants, options.seconds))


def _replaced(arena: Arena, corpus: Corpus, label: str) -> Iterator[Figure]:
    """Each pass gives every id another's text and vector. The last one gives it its own.

    Every pass goes through the ids in a new random order, which is the store's worst case.
    """
    memories, worn = corpus.memories, arena.open(label, corpus)
    chance = np.random.default_rng(0)
    for number in range(_REPLACEMENTS + 1):
        announce(f"{label}: replacement {number}" if number else f"{label}: import")
        rows = memories.take(chance.permutation(len(memories)))
        if number < _REPLACEMENTS:
            rows = replace(rows, ids=[memories.ids[at] for at in chance.permutation(len(rows))])
        rate = len(rows) / worn.run(tasks.store, rows, len(rows))
        if number in (1, _REPLACEMENTS):
            yield Figure(f"replacement {number}", label, rate, RATE)
    yield from _beside_fresh(arena, worn, corpus, "replaced")


def _drift(arena: Arena, corpus: Corpus, label: str) -> Iterator[Figure]:
    drifting = derived.drifting(corpus)
    worn, stored = arena.open(label, drifting), 0
    announce(f"{label}: drift")
    # Each part is searched, so the index takes its shape from the early topics.
    for rows in drifting.memories.batches(len(drifting.memories) // 10):
        stored += len(rows)
        worn.run(tasks.store, rows, stored)
    yield from _beside_fresh(arena, worn, replace(corpus, queries=drifting.queries), "drifted")


def _beside_fresh(arena: Arena, worn: Contestant, corpus: Corpus, state: str) -> list[Figure]:
    """`corpus` has the memories that `worn` holds now, in a random order."""
    fresh, series = arena.open(worn.label, corpus), []
    fresh.import_corpus("a fresh import")
    for contestant, name in ((fresh, f"not {state}"), (worn, state)):
        vector = vector_series(f"{SEARCH}, {name}", [contestant])
        series += vector + hybrid_series(f"hybrid search, {name}", vector)
    return in_turns(series)
