"""Measures each system in turn, on the same real embeddings."""

import argparse
import os
import platform
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import platformdirs

from benchmarks.floor import bare_call
from benchmarks.report import show
from benchmarks.systems import SYSTEMS
from benchmarks.trial import Outcome, Trial
from benchmarks.wordnet import DEBIAN_WORDNET, MOST_QUERIES, load_corpus
from benchmarks.workloads import LIMIT, WORKLOADS


def main() -> None:
    options = _options()
    corpus = load_corpus(options.wordnet, options.cache, options.size, options.queries)
    outcomes = {}
    for label in options.systems:
        print(f"Measuring {label}", file=sys.stderr)
        name, *flags = shlex.split(label)
        python = options.peers if SYSTEMS[name].peer else Path(sys.executable)
        # Not under /tmp, which is often in memory, where a sync costs nothing.
        with TemporaryDirectory(dir=options.cache) as folder:
            outcomes[label] = Trial(name, flags, options.work, corpus).run(python, Path(folder))
    with TemporaryDirectory() as folder:
        floor = bare_call(corpus, Path(folder))
    outcomes["gRPC"] = Outcome("an empty Python server's unary call, on loopback", [floor])

    heading = (
        f"{options.size:,} memories of {corpus.memories.vectors.shape[1]} numbers, "
        f"{options.queries:,} queries; {os.cpu_count()} cores, {platform.system()} "
        f"{platform.machine()}, Python {platform.python_version()}"
    )
    show(heading, outcomes)
    if options.json:
        options.json.write_bytes(msgspec.json.encode({"run": heading, "systems": outcomes}))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--size", type=int, default=100_000, help="memories to import")
    add("--queries", type=int, default=1000, help="searches to time")
    add(
        "--systems",
        nargs="+",
        default=list(SYSTEMS),
        help="each may carry flags for its server, as in 'memoryd --embedder none'",
    )
    add("--work", nargs="*", choices=WORKLOADS, default=list(WORKLOADS), help="after the import")
    add("--wordnet", type=Path, default=DEBIAN_WORDNET, help="WordNet's dict folder")
    add(
        "--cache",
        type=Path,
        default=platformdirs.user_cache_path("memoryd") / "benchmarks",
        help="holds the corpus's vectors, and the systems' data during a run",
    )
    add("--peers", type=Path, default=Path(".tools/peers/bin/python"), help="the peers' Python")
    add("--json", type=Path, help="a file to write the figures to as well")
    options = parser.parse_args()

    if options.size < LIMIT:
        parser.error(f"--size must be at least {LIMIT}")
    if not 1 <= options.queries <= MOST_QUERIES:
        parser.error(f"--queries must be from 1 to {MOST_QUERIES}")
    for label in options.systems:
        entry = SYSTEMS.get(label.partition(" ")[0])
        if not entry:
            parser.error(f"{label!r} is none of {', '.join(SYSTEMS)}")
        if entry.peer and not options.peers.exists():
            parser.error(f"{options.peers} is missing; `make bench` installs the peers")
    return options


if __name__ == "__main__":
    main()
