"""Shows a run's figures and verdicts, and writes them as JSON."""

import argparse
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec
from rich.console import Console
from rich.table import Column, Table

from benchmarks.figures import Figure
from benchmarks.targets import Verdict, verdicts

_SIZES = ("corpus", "size", "queries", "large", "tenants", "wide", "long", "clients", "minutes")


@dataclass
class Report:
    run: str
    # Each system's description.
    systems: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    targets: list[Verdict] = field(default_factory=list)

    def add(self, figures: Iterable[Figure]) -> None:
        self.figures.extend(figures)


@contextmanager
def reporting(options: argparse.Namespace) -> Iterator[Report]:
    """Reports when the block ends, so a run that fails still shows what it had measured."""
    sizes = ", ".join(f"{name} {getattr(options, name)}" for name in _SIZES if name in options)
    machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    report = Report(f"{sizes}; {machine}, Python {platform.python_version()}")
    try:
        yield report
    finally:
        report.targets = verdicts(report.figures)
        _show(report)
        if options.json:
            options.json.write_bytes(msgspec.json.format(msgspec.json.encode(report)))


def _show(report: Report) -> None:
    works = [figure.work for figure in report.figures]
    figures = Table("Work", "System", _right("Figure"), "", box=None)
    for name in ("p99", "Recall@10", "Calls"):
        figures.add_column(name, justify="right")
    figures.add_column("")
    for each in sorted(report.figures, key=lambda figure: works.index(figure.work)):
        figures.add_row(
            each.work,
            f"{each.system} {each.setting}".strip(),
            _number(each.value),
            each.unit,
            _number(each.p99),
            "" if each.recall is None else f"{each.recall:.4f}",
            _number(each.calls),
            each.note,
        )
    targets = Table("Work", "System", "Target", _right("Measured"), "", "", box=None)
    for each in report.targets:
        result = "met" if each.met else "MISSED"
        targets.add_row(
            each.work, each.system, each.wanted, _number(each.measured), result, each.note
        )

    console = Console(markup=False, highlight=False, width=200)
    console.print(report.run, "", figures, "", "Times with a p99 are medians.", sep="\n")
    for name, description in report.systems.items():
        console.print(f"{name}: {description}")
    if report.targets:
        console.print("", targets, sep="\n")


def _right(name: str) -> Column:
    return Column(name, justify="right")


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"
