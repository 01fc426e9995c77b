"""Repeats work that a passing fault stopped, where that is safe and there is time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.retries import Backoff, Budget

T = TypeVar("T")

# A backend that takes long to fail is down, and the caller should hear of it.
_BACKOFF = Backoff((0.01, 0.05, 0.2, 0.5), seconds=3)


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
    def seconds_left() -> float:
        return call.context.time_remaining() if call.context.is_active() else 0

    def count() -> None:
        call.notes["retries"] = call.notes.get("retries", 0) + 1

    return Budget(seconds_left, count).run(work, _BACKOFF)
