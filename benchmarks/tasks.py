"""What a system's worker runs against the clock. The peers' Python imports this."""

import gc
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from benchmarks.corpus import Hits, Query, Rows
from benchmarks.systems import System

_SEARCHABLE_WITHIN_SECONDS = 600
_WARM_UP_SECONDS = 0.05


class Timed(NamedTuple):
    seconds: list[float]
    answers: list[Any]


def timed(
    call: Callable[[Any], object],
    inputs: Iterable[Any],
    warm_ups: Iterable[Any] = (),
    most_seconds: float = math.inf,
) -> Timed:
    """Makes the calls one after another, until the inputs or the time run out."""
    for each in warm_ups:
        call(each)
    result, deadline = Timed([], []), time.perf_counter() + most_seconds
    for each in inputs:
        start = time.perf_counter()
        answer = call(each)
        end = time.perf_counter()
        result.seconds.append(end - start)
        result.answers.append(answer)
        if end > deadline:
            break
    return result


def turn(
    system: System,
    call: Callable[[Any, Any], object],
    effort: str,
    inputs: Sequence[Any],
    warm_ups: Sequence[Any],
    most_seconds: float = math.inf,
) -> Timed:
    """Times `call(system, input)`, after warming up what other systems' turns let go cold."""
    system.set_effort(effort)
    bound = partial(call, system)
    # The first call may have an index to load.
    timed(bound, warm_ups, warm_ups[:1], _WARM_UP_SECONDS)
    return timed(bound, inputs, most_seconds=most_seconds)


def search(system: System, query: Query) -> Hits:
    return system.search(query)


def search_from(
    system: System, start: float, seconds: float, queries: list[Query]
) -> tuple[Timed, float]:
    """Also gives the time of its end. Times are on the monotonic clock, which processes share."""
    time.sleep(max(0, start - time.monotonic()))
    return timed(system.search, queries, most_seconds=seconds), time.monotonic()


def write_and_find(system: System, row: Rows) -> bool:
    system.add(row)
    return (row.ids[0], row.texts[0]) in system.search(Query(row.vectors[0]))


def store(system: System, memories: Rows, total: int) -> float:
    """The seconds until they are searchable. The system must then hold `total`."""
    batches = memories.batches()
    for batch in batches:
        # They are input, so they are worked out before the clock starts.
        assert batch.labels
    gc.freeze()
    start = time.perf_counter()
    system.store(batches)
    await_last(system, memories)
    seconds = time.perf_counter() - start
    check_count(system, total)
    return seconds


def check_count(system: System, total: int) -> None:
    if (count := system.count()) != total:
        raise ValueError(f"{count:,} of {total:,} memories are stored.")


def await_last(system: System, memories: Rows) -> None:
    """Until a search finds one of the last few, as an approximate one may miss any single one."""
    deadline, last = time.perf_counter() + _SEARCHABLE_WITHIN_SECONDS, memories[-5:]
    while not any(
        (id, text) in system.search(Query(vector))
        for id, text, vector in zip(last.ids, last.texts, last.vectors, strict=True)
    ):
        if time.perf_counter() > deadline:
            raise TimeoutError("No search finds the last memories.")
        time.sleep(0.01)
