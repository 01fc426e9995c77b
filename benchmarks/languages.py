"""Measures the import rate and search latency from each language's client."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.arena import announce
from benchmarks.corpus import Corpus, ExactSearch
from benchmarks.figures import RATE, Figure
from benchmarks.options import Parser, corpus_of, scratch
from benchmarks.report import reporting
from benchmarks.servers import memoryd_server
from clients.drivers import LANGUAGES, Driver

# Enough searches for Node and the JVM to compile their hot paths.
_WARM_UP_ROUNDS = 10


def measure(language: str, corpus: Corpus, folder: Path) -> Iterator[Figure]:
    """The driver does the timing, on a new server of its own."""
    memories, queries = corpus.memories, corpus.queries
    vectors = [memories.vectors, *[corpus.warm_ups.vectors] * _WARM_UP_ROUNDS, queries.vectors]
    path = folder / "vectors"
    np.concatenate(vectors, dtype="<f4").tofile(path)

    with memoryd_server(folder, "--embedder=none") as server, Driver(language, "release") as driver:
        driver.connect(server.address, "default")
        # Connects before the clock starts.
        driver("get", ids=["none"])
        size = memories.vectors.shape[1]
        run = driver("bench", path=str(path), size=size, ids=memories.ids, texts=memories.texts)

    texts = dict(zip(memories.ids, memories.texts, strict=True))
    answers = [[(id, texts[id]) for id in ids] for ids in run["found"][-len(queries) :]]
    recall = ExactSearch(memories, queries.queries()).recall(answers)
    yield Figure("import", language, len(memories) / run["seconds"][0], RATE)
    yield Figure.latency("vector search", language, run["seconds"][-len(queries) :], recall=recall)


def main() -> None:
    parser = Parser("benchmarks.languages", __doc__)
    parser.add_corpus(size=50_000, queries=1000)
    parser.add_json()
    parser.add("--languages", nargs="+", choices=LANGUAGES, default=LANGUAGES, help="in this order")
    options = parser.parse_args()
    corpus = corpus_of(options)
    with reporting(options) as report:
        for language in options.languages:
            announce(language)
            report.systems[language] = f"clients/{language}, on loopback"
            with scratch(options) as folder:
                report.add(measure(language, corpus, folder))


if __name__ == "__main__":
    main()
