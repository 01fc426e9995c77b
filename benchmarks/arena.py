"""Runs systems side by side, each in its own worker, and times them in turns."""

import argparse
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import floor, tasks
from benchmarks.corpus import Corpus
from benchmarks.figures import RATE, Figure
from benchmarks.options import scratch
from benchmarks.systems import SYSTEMS, Entry, name_of
from benchmarks.workers import Worker

_ROUNDS = 10


def announce(step: str) -> None:
    print(time.strftime("%H:%M:%S"), step, file=sys.stderr, flush=True)


@dataclass(eq=False)
class Contestant:
    label: str
    entry: Entry
    python: Path
    run: Worker
    # What it holds, and what it is asked.
    corpus: Corpus
    # The least that gave unfiltered search the wanted recall, once that is known.
    effort: str = ""

    @property
    def name(self) -> str:
        return name_of(self.label)

    def get(self, attribute: str) -> Any:
        """Of the system, such as "server.pid"."""
        return self.run(attrgetter(attribute))

    def import_corpus(self, work: str) -> Figure:
        announce(f"{self.label}: {work}")
        memories = self.corpus.memories
        seconds = self.run(tasks.store, memories, len(memories))
        # An index that is still being built would show here.
        after = self.run(tasks.turn, tasks.search, "", self.corpus.warm_ups[:20].queries(), [])
        note = f"{seconds:.1f} s, and the next searches took {median(after.seconds) * 1000:.2f} ms"
        return Figure(work, self.label, len(memories) / seconds, RATE, note=note)


@dataclass
class Series:
    """Calls of one kind to one system."""

    work: str
    contestant: Contestant
    call: Callable[[Any, Any], object]
    inputs: Sequence[Any]
    warm_ups: Sequence[Any] = ()
    effort: str = ""
    # Works out the recall from the answers.
    recall: Callable[[list[Any]], float] | None = None
    note: str = ""
    seconds: list[float] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)

    def figure(self) -> Figure:
        recall = self.recall(self.answers) if self.recall else None
        more = {"recall": recall, "setting": self.effort, "note": self.note}
        return Figure.latency(self.work, self.contestant.label, self.seconds, **more)


def in_turns(series: Sequence[Series]) -> list[Figure]:
    """Each round takes a part of every series, so that a slow spell falls on all alike."""
    announce(f"Timing in turns: {'; '.join(dict.fromkeys(each.work for each in series))}")
    # A change of effort may restart a server, so there are as few as can be.
    order = list(dict.fromkeys(each.contestant for each in series))
    turns = sorted(series, key=lambda each: (order.index(each.contestant), each.effort))
    for number in range(_ROUNDS):
        for each in turns:
            size = len(each.inputs)
            if part := each.inputs[size * number // _ROUNDS : size * (number + 1) // _ROUNDS]:
                done = each.contestant.run(tasks.turn, each.call, each.effort, part, each.warm_ups)
                each.seconds += done.seconds
                each.answers += done.answers
        turns.reverse()
    return [each.figure() for each in series]


class Arena(ExitStack):
    """Closes its systems, and deletes their data, when its block ends."""

    def __init__(self, options: argparse.Namespace, descriptions: dict[str, str]) -> None:
        super().__init__()
        self.options, self.descriptions = options, descriptions

    def inner(self) -> "Arena":
        return Arena(self.options, self.descriptions)

    def folder(self) -> Path:
        return self.enter_context(scratch(self.options))

    def open(self, label: str, corpus: Corpus, *more_flags: str) -> Contestant:
        """An empty system."""
        name, *flags = shlex.split(label)
        return self._open(label, SYSTEMS[name], corpus, [*more_flags, *flags])

    def bare_calls(self, corpus: Corpus) -> Series:
        contestant = self._open("gRPC", Entry(f"{floor.__name__}:Floor"), corpus)
        calls, warm_ups = [None] * len(corpus.queries), [None] * len(corpus.warm_ups)
        return Series(floor.BARE_CALL, contestant, tasks.search, calls, warm_ups)

    def _open(self, label: str, entry: Entry, corpus: Corpus, *arguments: object) -> Contestant:
        python = self.options.peers if entry.peer else Path(sys.executable)
        worker = Worker(python, entry.factory, self.folder(), *arguments, **entry.variables)
        contestant = Contestant(label, entry, python, self.enter_context(worker), corpus)
        self.descriptions[label] = contestant.get("description")
        return contestant
