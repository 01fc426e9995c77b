"""The results of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.corpus import WANTED_RECALL

RATE = "a second"


@dataclass(frozen=True)
class Figure:
    """One system's result on one kind of work."""

    work: str
    # Its name, and then any flags.
    system: str
    value: float
    unit: str
    p99: float | None = None
    recall: float | None = None
    # How many calls were timed.
    calls: int | None = None
    # The search effort, where it is not the system's default.
    setting: str = ""
    note: str = ""

    @classmethod
    def latency(cls, work: str, system: str, seconds: Sequence[float], **more: Any) -> "Figure":
        median, p99 = np.percentile(seconds, [50, 99]) * 1000
        return cls(work, system, float(median), "ms", float(p99), calls=len(seconds), **more)

    @property
    def cost(self) -> float:
        """Less is better, whatever the unit."""
        return 1 / self.value if self.unit == RATE else self.value

    @property
    def accurate(self) -> bool:
        return self.recall is None or self.recall >= WANTED_RECALL


def best(figures: Sequence[Figure]) -> Figure:
    """The fastest that is accurate, or else the fastest, so that a peer is never held back."""
    return min([each for each in figures if each.accurate] or figures, key=lambda each: each.cost)
