"""The one retry policy: jittered backoff that ends with the call that the work is for."""

import math
import random
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from memoryd_server.errors import Unavailable

T = TypeVar("T")

_CHECK_SECONDS = 0.1


class Backoff(NamedTuple):
    # The longest wait before each retry.
    waits: Iterable[float]
    # No retry starts later than this after the first attempt.
    seconds: float


class Budget:
    """What one request may spend on retries, however many layers it passes through."""

    def __init__(
        self,
        seconds_left: Callable[[], float] = lambda: math.inf,
        on_retry: Callable[[], None] = lambda: None,
    ) -> None:
        """`seconds_left` gives 0 once the call is over."""
        self.seconds_left = seconds_left
        self._on_retry = on_retry
        # The message of the fault that the budget was spent on.
        self._spent_on: str | None = None

    def run(self, work: Callable[[], T], backoff: Backoff) -> T:
        """Once any layer has given up, no other tries again."""
        if self._spent_on:
            raise Unavailable(self._spent_on)
        token = _current.set(self)
        give_up_at, waits = time.monotonic() + backoff.seconds, iter(backoff.waits)
        try:
            while True:
                try:
                    return work()
                except Unavailable as failure:
                    if self._spent_on or not self._wait(failure, next(waits, None), give_up_at):
                        self._spent_on = failure.message
                        raise
                self._on_retry()
        finally:
            _current.reset(token)

    def _wait(self, failure: Unavailable, longest: float | None, give_up_at: float) -> bool:
        """Says whether to try again."""
        if longest is None or failure.maybe_applied:
            return False
        wait = failure.retry_after + random.uniform(longest / 2, longest)
        if wait >= min(self.seconds_left(), give_up_at - time.monotonic()):
            return False
        steps = math.ceil(wait / _CHECK_SECONDS)
        for _ in range(steps):
            time.sleep(wait / steps)
            if not self.seconds_left():
                return False
        return True


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


def run(work: Callable[[], T], backoff: Backoff) -> T:
    """Repeats one step of a longer work, within the budget of the request that it is for."""
    return (_current.get() or Budget()).run(work, backoff)


def seconds_left() -> float:
    """Until the deadline of the call that this thread works for."""
    budget = _current.get()
    return budget.seconds_left() if budget else math.inf
