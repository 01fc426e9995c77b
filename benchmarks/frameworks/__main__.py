"""Times one save and one search through each adapter, beside its framework's own store."""

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import platformdirs

from benchmarks.frameworks import crewai, langgraph, strands
from benchmarks.frameworks.contest import Store, Texts, median_ms
from benchmarks.servers import HOST, free_port, serving
from benchmarks.wordnet import DEBIAN_WORDNET, load_corpus
from memoryd import Client

# Each yields the framework's own store first.
CONTESTS = {
    "crewai": crewai.stores,
    "langgraph": langgraph.stores,
    "strands-memory": strands.memory_stores,
    "strands-storage": strands.storages,
}
_CALLS = 200


def main() -> None:
    options = _options()
    corpus = load_corpus(options.wordnet, options.cache, options.size, _CALLS)
    vectors = {
        text: vector.tolist()
        for rows in (corpus.memories, corpus.queries, corpus.warm_ups)
        for text, vector in zip(rows.texts, rows.vectors, strict=True)
    }
    texts = Texts(corpus.memories.texts, vectors)
    print(f"{options.size:,} memories, {os.cpu_count()} cores; medians in milliseconds\n")
    print("| Interface | Store | Search | Times as fast | Save | Times as fast |")
    print("|---|---|--:|--:|--:|--:|")
    # Not under /tmp, which is often in memory, where a sync costs nothing.
    with TemporaryDirectory(dir=options.cache, ignore_cleanup_errors=True) as folder:
        port = free_port()
        address = f"{HOST}:{port}"
        command = [sys.executable, "-m", "memoryd_server", "serve", "--listen", address]
        with serving([*command, "--data", f"{folder}/data"], port, Path(folder)):
            for name in options.only:
                with Client(address, tenant=name) as client:
                    stores = CONTESTS[name](texts, client, Path(mkdtemp(dir=folder)))
                    _report(
                        name, stores, corpus.queries.texts, corpus.warm_ups.texts, options.seconds
                    )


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
    parser = argparse.ArgumentParser(
        "benchmarks.frameworks",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--size", type=int, default=10_000, help="memories in each store")
    add("--seconds", type=float, default=3, help="to spend on each figure")
    add("--only", nargs="+", choices=CONTESTS, default=list(CONTESTS), help="what to time")
    add("--wordnet", type=Path, default=DEBIAN_WORDNET, help="WordNet's dict folder")
    add(
        "--cache",
        type=Path,
        default=platformdirs.user_cache_path("memoryd") / "benchmarks",
        help="holds the corpus's vectors, and the stores' data during a run",
    )
    return parser.parse_args()


if __name__ == "__main__":
    main()
