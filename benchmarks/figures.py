"""The results of a run, and how calls are timed."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

_Input = TypeVar("_Input")
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Figure:
    """One system's result on one kind of work. It has a rate or a latency."""

    work: str
    # What was changed from the system's defaults.
    setting: str = ""
    per_second: float | None = None
    latency: Latency | None = None
    recall: float | None = None


def timed(
    call: Callable[[_Input], _Answer], inputs: Iterable[_Input], warm_ups: Iterable[_Input]
) -> tuple[Latency, list[_Answer]]:
    """Makes the calls one after another."""
    for each in warm_ups:
        call(each)
    seconds, answers = [], []
    for each in inputs:
        start = time.perf_counter()
        answer = call(each)
        seconds.append(time.perf_counter() - start)
        answers.append(answer)
    median, p99 = np.percentile(seconds, [50, 99]) * 1000
    return Latency(float(median), float(p99)), answers
