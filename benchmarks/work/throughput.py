"""Vector searches from many clients at once, each a process of its own."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

from benchmarks import derived, tasks
from benchmarks.arena import Arena, Contestant, announce
from benchmarks.corpus import ExactSearch, Hits, Query
from benchmarks.figures import RATE, Figure
from benchmarks.footprint import cpu_seconds
from benchmarks.workers import Worker

_ROUNDS = 3
# More than any server here answers, so that no query is asked twice.
_QUERIES_A_SECOND = 16_000
# Of each client's answers in a round, so many are checked.
_CHECKED = 20
# For every client to get its queries.
_LEAD_SECONDS = 1


class _Load:
    def __init__(self, arena: Arena, contestant: Contestant) -> None:
        self._contestant = contestant
        contestant.run(methodcaller("set_effort", contestant.effort))
        self._pid, address = contestant.get("server.pid"), contestant.get("server.address")
        warm_ups = contestant.corpus.warm_ups[:20].queries()

        def connect(_: int) -> Worker:
            client = Worker(contestant.python, contestant.entry.searcher, address)
            arena.enter_context(client)(tasks.search_from, 0, 1, warm_ups)
            return client

        with ThreadPoolExecutor() as pool:
            self._clients = list(pool.map(connect, range(arena.options.clients)))
        self._spans: list[float] = []
        self._checked: list[tuple[Query, Hits]] = []
        self._elapsed = self._cpu = 0.0

    def run(self, queries: list[Query], seconds: float) -> None:
        shares = [queries[n :: len(self._clients)] for n in range(len(self._clients))]
        cpu, start = cpu_seconds(self._pid), time.monotonic() + _LEAD_SECONDS
        for client, share in zip(self._clients, shares, strict=True):
            client.begin(tasks.search_from, start, seconds, share)
        results = [client.result() for client in self._clients]
        self._cpu += cpu_seconds(self._pid) - cpu
        self._elapsed += max(end for _, end in results) - start
        for share, (done, _) in zip(shares, results, strict=True):
            self._spans += done.seconds
            self._checked += zip(share, done.answers[:_CHECKED], strict=False)

    def figures(self) -> Iterator[Figure]:
        contestant, calls = self._contestant, len(self._spans)
        queries, answers = zip(*self._checked, strict=True)
        recall = ExactSearch(contestant.corpus.memories, queries).recall(answers)
        label, more = contestant.label, {"setting": contestant.effort, "calls": calls}
        wait = Figure.latency("", label, self._spans)
        note = f"{len(self._clients)} clients waited {wait.value:.1f} ms, p99 {wait.p99:.0f}"
        rate = calls / self._elapsed
        yield Figure("throughput", label, rate, RATE, recall=recall, note=note, **more)
        yield Figure("server CPU a request", label, self._cpu / calls * 1000, "ms", **more)


def throughput(arena: Arena, servers: Sequence[Contestant]) -> Iterator[Figure]:
    announce("Timing in turns: throughput")
    seconds = arena.options.seconds
    with arena.inner() as inner:
        loads = [_Load(inner, each) for each in servers]
        for number in range(_ROUNDS if loads else 0):
            real, count = servers[0].corpus.queries, int(_QUERIES_A_SECOND * seconds)
            queries = derived.variants(real, count, number)
            for load in loads:
                load.run(queries, seconds)
    for load in loads:
        yield from load.figures()
