"""Many small tenants, on a server whose index has room for few of them."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import mean

from benchmarks import tasks
from benchmarks.arena import Arena, announce
from benchmarks.corpus import Corpus, ExactSearch, Query, Rows
from benchmarks.figures import Figure
from benchmarks.footprint import anonymous_mib
from benchmarks.systems.memoryd import Memoryd, memories_of

_EACH = 100
_WRITERS = 4
# The first tenants to be filled have been idle the longest. This share of all is timed.
_COLD = 0.05


def tenants(arena: Arena, corpus: Corpus, label: str) -> Iterator[Figure]:
    count, mib = arena.options.tenants, arena.options.index_mib
    contestant = arena.open(label, corpus, f"--index-mib={mib}")
    pid, parts = contestant.get("server.pid"), corpus.memories.batches(_EACH)
    empty = anonymous_mib(pid)
    for name, numbers in (("half", range(count // 2)), ("all", range(count // 2, count))):
        announce(f"{label}: filling {name} of the tenants")
        seconds = contestant.run(_fill, numbers, parts)
        note = f"{empty:,.0f} MiB when empty, with --index-mib={mib}; filled in {seconds:.0f} s"
        yield Figure(f"RAM, {name} of the tenants", label, anonymous_mib(pid), "MiB", note=note)

    queries, warm_ups = corpus.queries.queries(), corpus.warm_ups.queries()
    cold = range(max(1, int(count * _COLD)))
    pairs = [[warm_ups[n % len(warm_ups)], queries[n % len(queries)]] for n in cold]
    results = contestant.run(_visit, pairs)
    for place, name in enumerate(("cold", "warm")):
        recall = mean(
            ExactSearch(parts[n % len(parts)], [pairs[n][place]]).recall([done.answers[place]])
            for n, done in enumerate(results)
        )
        spans = [done.seconds[place] for done in results]
        yield Figure.latency(f"search, {name} tenant", label, spans, recall=recall)


def _fill(system: Memoryd, numbers: range, parts: list[Rows]) -> float:
    """Each tenant is searched too, so that its index has been in RAM."""

    def fill(number: int) -> None:
        rows, tenant = parts[number % len(parts)], f"t{number}"
        system.client.with_options(tenant=tenant).commit(memories_of(rows))
        system.stub.search(Query(rows.vectors[0]), tenant)

    start = time.perf_counter()
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(fill, numbers))
    return time.perf_counter() - start


def _visit(system: Memoryd, pairs: list[list[Query]]) -> list[tasks.Timed]:
    """Two searches for each tenant, each a call of its own."""
    return [
        tasks.timed(partial(system.stub.search, tenant=f"t{number}"), pair)
        for number, pair in enumerate(pairs)
    ]
