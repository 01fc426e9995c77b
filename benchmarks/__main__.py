"""Measures memoryd beside its peers, on the same real embeddings, and judges it by its targets."""

import argparse

from benchmarks.arena import Arena
from benchmarks.corpus import LIMIT
from benchmarks.options import Parser, corpus_of, count
from benchmarks.report import reporting
from benchmarks.systems import SYSTEMS, name_of
from benchmarks.work import growth, speed

_TABLES = {"speed": speed, "growth": growth}


def main() -> None:
    options = _options()
    corpus = corpus_of(options)
    with reporting(options) as report:
        for name, table in _TABLES.items():
            if work := {each for each in table.WORK if {each, name}.intersection(options.work)}:
                with Arena(options, report.systems) as arena:
                    report.add(table.measure(arena, corpus, work))


def _options() -> argparse.Namespace:
    parser = Parser("benchmarks", __doc__)
    parser.add_corpus(size=100_000, queries=1000)
    parser.add_peers()
    parser.add_json()
    add = parser.add
    add(
        "--systems",
        nargs="+",
        default=list(SYSTEMS),
        help="each may carry flags for its server, as in 'memoryd --embedder none'",
    )
    add(
        "--work",
        nargs="+",
        choices=[*_TABLES, *speed.WORK, *growth.WORK],
        default=["speed"],
        help="a whole table, or parts of one",
    )
    add("--seconds", type=count(), default=3, help="for a peer's searches, and a round of load")
    add("--clients", type=count(), default=16, help="for the throughput")
    add("--large", type=count(), default=1_000_000, help="memories for large, restart and reads")
    add("--tenants", type=count(2), default=10_000, help="of 100 memories each")
    add("--index-mib", type=count(), default=64, help="for the tenants' server")
    add("--wide", type=count(LIMIT), default=20_000, help="memories with wide vectors")
    add("--long", type=count(LIMIT), default=5000, help="memories with long contents")
    options = parser.parse_args()

    if options.large < options.size:
        parser.error("--large must be at least --size")
    options.wide, options.long = min(options.wide, options.size), min(options.long, options.size)
    for label in options.systems:
        entry = SYSTEMS.get(name_of(label))
        if not entry:
            parser.error(f"{label!r} is none of {', '.join(SYSTEMS)}")
        if entry.peer:
            parser.need_peers(options)
    return options


if __name__ == "__main__":
    main()
