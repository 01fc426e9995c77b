"""Writes, searches, lists, deletes and watches from many clients, on data of a steady size."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.arena import Arena, announce
from benchmarks.corpus import Corpus
from benchmarks.figures import RATE, Figure
from benchmarks.footprint import anonymous_mib
from benchmarks.servers import Server
from benchmarks.soak.agents import WEIGHTS, Agents
from benchmarks.workers import Worker

_PROCESSES = 4
_FIFTHS = ("first", "second", "third", "fourth", "last")
_SAMPLES_A_FIFTH = 20


def measure(arena: Arena, server: Server, corpus: Corpus) -> Iterator[Figure]:
    clients, seconds = arena.options.clients, arena.options.minutes * 60
    announce("Filling the tenants")
    python, factory, rows = Path(sys.executable), f"{Agents.__module__}:Agents", corpus.memories
    shares = [range(first, clients, _PROCESSES) for first in range(min(clients, _PROCESSES))]
    workers = [
        arena.enter_context(
            Worker(python, factory, server.address, share, rows, len(rows) // clients)
        )
        for share in shares
    ]
    start = time.monotonic()
    for worker in workers:
        worker.begin(Agents.run, start + seconds)
    ram = []
    for name, moments in zip(
        _FIFTHS,
        np.linspace(start, start + seconds, 5 * _SAMPLES_A_FIFTH).reshape(5, -1),
        strict=True,
    ):
        samples = [_sample(server, moment) for moment in moments]
        note = f"from {min(samples):,.0f} to {max(samples):,.0f}"
        ram.append(
            Figure(f"RAM, {name} fifth", "memoryd", float(np.median(samples)), "MiB", note=note)
        )
        announce(f"{ram[-1].work}: {note} MiB")
    tallies = [tally for worker in workers for tally in worker.result()]
    elapsed = time.monotonic() - start

    done = {name: [span for each in tallies for span in each.seconds[name]] for name in WEIGHTS}
    yield Figure("steps", "memoryd", sum(map(len, done.values())) / elapsed, RATE)
    yield from (Figure.latency(name, "memoryd", spans) for name, spans in done.items() if spans)
    errors = sum((each.errors for each in tallies), Counter())
    note = "; ".join(f"{count} of {error}" for error, count in errors.most_common(5))
    yield Figure("errors", "memoryd", errors.total(), "", note=note)
    yield from ram


def _sample(server: Server, moment: float) -> float:
    time.sleep(max(0, moment - time.monotonic()))
    return anonymous_mib(server.pid)
