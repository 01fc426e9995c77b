"""Measures recall on folders of memories.jsonl and questions.jsonl, or fits the weights to them."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.options import Parser
from benchmarks.recall import ablation, calibration, comparison, languages, pools, served
from benchmarks.recall.comparison import COLUMNS, LANCE, LEFT_OUT
from benchmarks.recall.fitting import Fitter
from benchmarks.recall.labelled import Labelled
from benchmarks.recall.suite import Suite
from benchmarks.recall.vectors import VectorCache
from memoryd_server.embedders import DEFAULT
from memoryd_server.ranking import fusion, relevance

_PARTS = ("recall", "left-out", "relevance", "latency", "signals", "languages")


def main() -> None:
    options = _options()
    if "languages" in options.parts and not options.fit:
        _print_table(languages.HEADINGS, languages.rows(options.embedder or [DEFAULT]))
    if options.parts == ["languages"]:
        return
    suite, cache = Suite(options.data), VectorCache(options.folder)
    if options.fit:
        _fit(suite, cache)
        return
    weights = {}
    if {"left-out", "signals"}.intersection(options.parts):
        pooled = [pools.of([member.labelled], cache)[0] for member in suite.members]
        fitter = Fitter(suite.members, pooled)
        if "left-out" in options.parts:
            weights = {each.name: fitter.fit(each.name) for each in suite.given}
        if "signals" in options.parts:
            chats = [each for each, m in zip(pooled, suite.members, strict=True) if m.origin]
            headings = ("Without", *(each.labelled.name for each in chats))
            _print_table(headings, ablation.rows(fitter, chats))
    if options.parts != ["signals"]:
        with TemporaryDirectory() as folder:
            _compare(options, suite, weights, cache, Path(folder))


def _compare(
    options: argparse.Namespace,
    suite: Suite,
    weights: dict[str, pools.Weights],
    cache: VectorCache,
    folder: Path,
) -> None:
    sets, index = [member.labelled for member in suite.members], f"--index={options.index}"
    with served.server(folder, index) as client:
        for each in sets:
            served.store(client, each, cache)
        rows = {each.name: comparison.on_memoryd(client, each) for each in sets}
        if "relevance" in options.parts:
            _print_table(
                comparison.RELEVANCE_HEADINGS, comparison.at_threshold(client, suite, rows)
            )
        if "latency" in options.parts:
            times = ([e.name, f"{comparison.latency(client, e).value:.2f}"] for e in suite.given)
            _print_table(("Text query", "Median, ms"), times)
    for origin, own in weights.items():
        with served.server(folder, index, weights=own) as client:
            for each in (member.labelled for member in suite.members if member.origin == origin):
                rows[each.name][LEFT_OUT] = served.answers(client, each)
    if options.index.startswith("qdrant:"):
        # That index outlives the store.
        with served.server(folder, index) as client:
            for each in sets:
                client.drop_space(each.name)
    for each in () if options.no_peer else sets:
        rows[each.name][LANCE] = comparison.on_lance(options.peers, each, cache)
    _print_recall(sets, rows)


def _print_recall(sets: Sequence[Labelled], rows: dict[str, comparison.Row]) -> None:
    columns = [column for column in COLUMNS if column in rows[sets[0].name]]
    recall, updates = [], []
    for each in sets:
        found = [rows[each.name].get(column) for column in columns]
        recall.append([each.name, *(each.summary(ids) if ids else "" for ids in found)])
        if count := sum(bool(question.stale) for question in each.questions):
            shares = (f"{mean(each.updates_first(ids)):.0%}" if ids else "" for ids in found)
            updates.append([f"{each.name}, {count} questions", *shares])
    _print_table(("Recall@10 (recall@1)", *columns), recall)
    _print_table(("The update ranks above what it replaced", *columns), updates)


def _fit(suite: Suite, cache: VectorCache) -> None:
    unrelated = [each for _, each in (*suite.unrelated(), *suite.unrelated_notes())]
    # By set: with its own questions, and then with those of others.
    pooled = {
        each.name: pools.of([each, *(o for o in unrelated if o.name == each.name)], cache)
        for each in (member.labelled for member in suite.members)
    }
    fitter = Fitter(suite.members, [own for own, *_ in pooled.values()])
    _print_weights("Signal", fitter.fit(), fusion.WEIGHTS)
    for kind in calibration.KINDS:
        sets = [pooled[e.name] for e in (suite.given if kind == "in_chat" else suite.unthreaded)]
        others = [each for _, *rest in sets for each in rest]
        if others:
            fitted = calibration.fit(kind, [own for own, *_ in sets], others)
            _print_weights(f"Relevance, {kind}", fitted, relevance.WEIGHTS[kind])


def _print_weights(name: str, fitted: pools.Weights, shipped: pools.Weights) -> None:
    rows = ([key, f"{fitted[key]:.2f}", f"{weight:g}"] for key, weight in shipped.items())
    _print_table((name, "Fitted", "Shipped"), rows)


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
    add("data", type=Path, nargs="+", help="each holds the memories and the questions of one set")
    add("--fit", action="store_true", help="only print the weights that fit the data")
    add("--parts", nargs="+", choices=_PARTS, default=_PARTS[:4], help="what to measure")
    add("--index", default="embedded", metavar="URL", help="the server's index")
    add("--embedder", action="append", metavar="NAME", help="for the part `languages`")
    add("--no-peer", action="store_true", help="leave out LanceDB")
    options = parser.parse_args()
    if not (options.fit or options.no_peer):
        parser.need_peers(options)
    return options


if __name__ == "__main__":
    main()
