"""Measures recall on a folder of memories.jsonl and questions.jsonl, or fits the weights to it."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.options import Parser
from benchmarks.recall import ablation, comparison, copies, labelled, made, pools
from benchmarks.recall.comparison import COLUMNS, EMBEDDED, LANCE, Row
from benchmarks.recall.fitting import UNFITTED, Fitter
from benchmarks.recall.labelled import Labelled
from benchmarks.recall.vectors import VectorCache
from memoryd_server.ranking import fusion

_PARTS = ("recall", "made", "signals", "latency")


def main() -> None:
    options = _options()
    given, cache = labelled.load(options.data), VectorCache(options.folder)
    chats = [given, copies.short(given)]
    print(
        f"Memories: {len(given.messages):,}, or {len(chats[1].messages):,} when cut short. "
        f"Questions: {len(given.questions):,}. Conversations: {len(given.scopes)}."
    )
    if options.fit:
        fitted = Fitter([pools.of(each, cache) for each in chats]).fit()
        rows = (
            [name, "not fitted" if name in UNFITTED else f"{fitted[name]:.2f}", f"{shipped:g}"]
            for name, shipped in fusion.WEIGHTS.items()
        )
        _print_table(("Signal", "Fitted", "Shipped"), rows)
        return

    if not given.scopes[1:]:
        print(
            "With one conversation nothing can be left out. The table of signals is fitted on it."
        )
    if {"recall", "signals"}.intersection(options.parts):
        pooled = [pools.of(each, cache) for each in chats]
        fitter = Fitter(pooled)
    if "recall" in options.parts:
        _compare(options, chats, [], fitter.left_out() if given.scopes[1:] else {}, cache)
    if "made" in options.parts:
        _compare(options, [], [*made.made_sets(), made.among_chat(given)], {}, cache)
    if "signals" in options.parts:
        _print_table(ablation.HEADINGS, ablation.rows(fitter, *pooled))
    if "latency" in options.parts:
        query, bare = comparison.latencies(given, cache)
        print(
            f"\nThe median text query, embedding included, takes {query.value:.2f} ms: "
            f"{query.value / bare.value:.1f} times a bare gRPC call's {bare.value:.2f}."
        )


def _compare(
    options: argparse.Namespace,
    chats: list[Labelled],
    others: list[Labelled],
    weights: dict[str, pools.Weights],
    cache: VectorCache,
) -> None:
    sets = [*chats, *others]
    rows = comparison.on_index(EMBEDDED, chats, others, weights, cache)
    if not options.no_peer:
        for each, row in zip(sets, rows, strict=True):
            row[LANCE] = comparison.on_lance(options.peers, each, cache)
    named = [(each.name, each, row) for each, row in zip(sets, rows, strict=True)]
    for index in options.index if chats else ():
        (row,) = comparison.on_index(index, chats[:1], [], weights, cache)
        named.append((f"{chats[0].name}, on {index.partition(':')[0]}", chats[0], row))
    columns = [column for column in COLUMNS if column in rows[0]]
    _print_table(
        ("Recall@10 (recall@1)", *columns),
        ([name, *(_cell(each, row, column) for column in columns)] for name, each, row in named),
    )


def _cell(asked: Labelled, row: Row, column: str) -> str:
    if column not in row:
        return ""
    return f"{asked.recall(row[column]).mean():.3f} ({asked.recall(row[column], 1).mean():.3f})"


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    print()
    for row in table:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def _options() -> argparse.Namespace:
    parser = Parser("benchmarks.recall", __doc__)
    parser.add_peers()
    add = parser.add
    add("data", type=Path, help="holds the memories and the questions")
    add("--fit", action="store_true", help="only print the weights that fit the data")
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS, help="what to measure")
    add("--index", action="append", default=[], metavar="URL", help="also on this index")
    add("--no-peer", action="store_true", help="leave out LanceDB")
    options = parser.parse_args()
    if not (options.fit or options.no_peer):
        parser.need_peers(options)
    return options


if __name__ == "__main__":
    main()
