"""Times one save and one search through each adapter, beside its framework's own store."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.frameworks import crewai, langgraph, strands
from benchmarks.frameworks.contest import Store, Texts, median_ms
from benchmarks.options import Parser, corpus_of, scratch
from benchmarks.servers import memoryd_server
from memoryd import Client

# Each yields the framework's own store first.
CONTESTS = {
    "crewai": crewai.stores,
    "langgraph": langgraph.stores,
    "strands-memory": strands.memory_stores,
    "strands-storage": strands.storages,
}


def main() -> None:
    options = _options()
    corpus = corpus_of(options)
    vectors = {
        text: vector.tolist()
        for rows in (corpus.memories, corpus.queries, corpus.warm_ups)
        for text, vector in zip(rows.texts, rows.vectors, strict=True)
    }
    texts = Texts(corpus.memories.texts, vectors)
    print(f"{options.size:,} memories, {os.cpu_count()} cores; medians in milliseconds\n")
    print("| Interface | Store | Search | Times as fast | Save | Times as fast |")
    print("|---|---|--:|--:|--:|--:|")
    with scratch(options) as folder, memoryd_server(folder) as server:
        for name in options.only:
            with Client(server.address, tenant=name) as client:
                stores = CONTESTS[name](texts, client, Path(mkdtemp(dir=folder)))
                _report(name, stores, corpus.queries.texts, corpus.warm_ups.texts, options.seconds)


def _report(
    name: str, stores: Iterable[Store], queries: list[str], new: list[str], seconds: float
) -> None:
    theirs = None
    for store in stores:
        if not store.search(queries[0]):
            raise SystemExit(f"{store.name} finds nothing, so its time would mean nothing.")
        times = median_ms(store.search, queries, seconds), median_ms(store.save, new, seconds)
        theirs = theirs or times
        cells = (
            f"{own:,.2f} | {other / own:,.1f}" for own, other in zip(times, theirs, strict=True)
        )
        print(f"| {name} | {store.name} | {' | '.join(cells)} |", flush=True)


def _options() -> argparse.Namespace:
    parser = Parser("benchmarks.frameworks", __doc__)
    parser.add_corpus(size=10_000, queries=200)
    parser.add("--seconds", type=float, default=3, help="to spend on each figure")
    parser.add("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS), help="what to time")
    return parser.parse_args()


if __name__ == "__main__":
    main()
