"""What is timed for one framework, and how."""

import statistics
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass

from benchmarks.tasks import timed

_WARM_UPS = 2
_LEAST_CALLS = 3


@dataclass(frozen=True)
class Store:
    """A filled store, behind its framework's interface. Both calls take a text."""

    name: str
    save: Callable[[str], object]
    search: Callable[[str], Sized]


@dataclass(frozen=True)
class Texts:
    """The stored texts, and a vector for those and all others, so that no model is timed."""

    stored: list[str]
    vectors: dict[str, list[float]]

    def embed(self, texts: Iterable[str]) -> list[list[float]]:
        return [self.vectors[text] for text in texts]


def median_ms(call: Callable[[str], object], texts: list[str], seconds: float) -> float:
    """Of as many calls as fit in `seconds`. The first ones only warm up."""
    first = timed(call, texts[_WARM_UPS:][:_LEAST_CALLS], texts[:_WARM_UPS]).seconds
    left = seconds - sum(first)
    rest = texts[_WARM_UPS + _LEAST_CALLS :] if left > 0 else []
    return statistics.median(first + timed(call, rest, most_seconds=left).seconds) * 1000
