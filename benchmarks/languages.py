"""Measures the import rate and search latency from each language's client."""

import argparse
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import platformdirs

from benchmarks.corpus import Corpus, ExactSearch
from benchmarks.figures import Figure, Latency
from benchmarks.report import show
from benchmarks.servers import HOST, free_port, serving
from benchmarks.trial import Outcome
from benchmarks.wordnet import DEBIAN_WORDNET, MOST_QUERIES, load_corpus
from benchmarks.workloads import LIMIT
from clients.drivers import LANGUAGES, Driver

# Enough searches for Node and the JVM to compile their hot paths.
_WARM_UP_ROUNDS = 10


def measure(language: str, corpus: Corpus, folder: Path) -> Outcome:
    """The driver does the timing, on a new server of its own."""
    memories, queries = corpus.memories, corpus.queries
    vectors = [memories.vectors, *[corpus.warm_ups.vectors] * _WARM_UP_ROUNDS, queries.vectors]
    path = folder / "vectors"
    np.concatenate(vectors, dtype="<f4").tofile(path)

    port = free_port()
    memoryd = Path(sys.executable).with_name("memoryd")
    flags = [f"--data={folder / 'data'}", f"--listen={HOST}:{port}", "--embedder=none"]
    with serving([memoryd, "serve", *flags], port, folder), Driver(language, "release") as driver:
        driver.connect(f"{HOST}:{port}", "default")
        # Connects before the clock starts.
        driver("get", ids=["none"])
        size = memories.vectors.shape[1]
        run = driver("bench", path=str(path), size=size, ids=memories.ids, texts=memories.texts)

    median, p99 = np.percentile(run["seconds"][-len(queries) :], [50, 99]) * 1000
    texts = dict(zip(memories.ids, memories.texts, strict=True))
    answers = [[(id, texts[id]) for id in ids] for ids in run["found"][-len(queries) :]]
    recall = ExactSearch(memories, queries, LIMIT).recall(answers)
    figures = [
        Figure("import", per_second=len(memories) / run["seconds"][0]),
        Figure("vector search", latency=Latency(float(median), float(p99)), recall=recall),
    ]
    return Outcome(f"clients/{language}, on loopback", figures)


def main() -> None:
    options = _options()
    corpus = load_corpus(options.wordnet, options.cache, options.size, options.queries)
    outcomes = {}
    for language in options.languages:
        print(f"Measuring {language}", file=sys.stderr)
        with TemporaryDirectory(dir=options.cache) as folder:
            outcomes[language] = measure(language, corpus, Path(folder))
    heading = (
        f"{options.size:,} memories of {corpus.memories.vectors.shape[1]} numbers, "
        f"{options.queries:,} queries; {os.cpu_count()} cores"
    )
    show(heading, outcomes)
    if options.json:
        options.json.write_bytes(msgspec.json.encode({"run": heading, "systems": outcomes}))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "languages", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--size", type=int, default=50_000, help="memories to import")
    add("--queries", type=int, default=1000, help="searches to time")
    add("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES, help="in this order")
    add("--wordnet", type=Path, default=DEBIAN_WORDNET, help="WordNet's dict folder")
    add(
        "--cache",
        type=Path,
        default=platformdirs.user_cache_path("memoryd") / "benchmarks",
        help="holds the corpus's vectors, and the server's data during a run",
    )
    add("--json", type=Path, help="a file to write the figures to as well")
    options = parser.parse_args()
    if options.size < LIMIT:
        parser.error(f"--size must be at least {LIMIT}")
    if not 1 <= options.queries <= MOST_QUERIES:
        parser.error(f"--queries must be from 1 to {MOST_QUERIES}")
    return options


if __name__ == "__main__":
    main()
