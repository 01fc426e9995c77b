"""Repeats work that a passing fault stopped, where that is safe and there is time."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from memoryd_server.errors import Unavailable
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call

T = TypeVar("T")

_WAITS = (0.01, 0.05, 0.2, 0.5)
# A backend that takes long to fail is down, and the caller should hear of it.
_MOST_SECONDS = 3


class Retry:
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        if call.method.streams_in:
            # A stream that has been read cannot be replayed: its handler repeats each message.
            call.attempt = partial(_attempt, call)
            yield from proceed(call)
            return

        def begin() -> tuple[Any, Iterator[Any]]:
            responses = proceed(call)
            return next(responses, None), responses

        # Once a response has gone out, starting again would send it twice.
        first, rest = _attempt(call, begin)
        if first is not None:
            yield first
            yield from rest


def _attempt(call: Call, work: Callable[[], T]) -> T:
    give_up_at = time.monotonic() + _MOST_SECONDS
    for longest in _WAITS:
        try:
            return work()
        except Unavailable as failure:
            wait = random.uniform(longest / 2, longest)
            left = min(call.context.time_remaining(), give_up_at - time.monotonic())
            if failure.maybe_applied or wait >= left or not call.context.is_active():
                raise
        call.notes["retries"] = call.notes.get("retries", 0) + 1
        time.sleep(wait)
    return work()
