"""What is timed for one framework, and how."""

import statistics
import time
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass

LIMIT = 10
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
    for text in texts[:_WARM_UPS]:
        call(text)
    taken: list[float] = []
    for text in texts[_WARM_UPS:]:
        start = time.perf_counter()
        call(text)
        taken.append(time.perf_counter() - start)
        if len(taken) >= _LEAST_CALLS and sum(taken) > seconds:
            break
    return statistics.median(taken) * 1000
