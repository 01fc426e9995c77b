"""Shows a run's figures."""

from itertools import groupby

from rich.console import Console
from rich.table import Column, Table

from benchmarks.figures import Figure
from benchmarks.trial import Outcome


def show(heading: str, outcomes: dict[str, Outcome]) -> None:
    rows = [(name, figure) for name, outcome in outcomes.items() for figure in outcome.figures]
    works = [figure.work for _, figure in rows]
    rows.sort(key=lambda row: works.index(row[1].work))

    numbers = ("Per second", "Median ms", "p99 ms", "Recall@10", "Time")
    table = Table("Work", "System", *(Column(name, justify="right") for name in numbers), box=None)
    for work, group in groupby(rows, lambda row: row[1].work):
        results = list(group)
        baseline = _milliseconds(results[0][1])
        for name, figure in results:
            table.add_row(
                work,
                f"{name} {figure.setting}".strip(),
                f"{figure.per_second:,.0f}" if figure.per_second else "",
                f"{figure.latency.median_ms:.2f}" if figure.latency else "",
                f"{figure.latency.p99_ms:.2f}" if figure.latency else "",
                "" if figure.recall is None else f"{figure.recall:.4f}",
                f"{_milliseconds(figure) / baseline:.2f}x" if len(results) > 1 else "",
            )

    console = Console(markup=False, highlight=False, width=100)
    console.print(heading, "", table, "", sep="\n")
    console.print("Time is relative to the first system on the same work. Less is faster.")
    for name, outcome in outcomes.items():
        console.print(f"{name}: {outcome.description}")


def _milliseconds(figure: Figure) -> float:
    if figure.latency:
        return figure.latency.median_ms
    assert figure.per_second
    return 1000 / figure.per_second
