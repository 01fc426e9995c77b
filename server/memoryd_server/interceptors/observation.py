"""Logs one line for each call, and counts and times its requests."""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.logs import log
from memoryd_server.metrics import Metrics


class Observation:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._log = log.bind()

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        started, name = time.perf_counter(), call.method.name
        try:
            yield from self._each_timed(proceed, call) if call.method.one_by_one else proceed(call)
        finally:
            seconds = time.perf_counter() - started
            # A call that its caller walked away from ends with no error of ours.
            code = call.notes.pop("code", None) or (
                "CANCELLED" if call.context.time_remaining() else "DEADLINE_EXCEEDED"
            )
            self._metrics.count_call(name, code, call.notes.get("retries", 0))
            if not call.method.one_by_one:
                self._metrics.time_request(name, seconds)
            write = self._log.error if code in ("INTERNAL", "DATA_LOSS") else self._log.info
            write("call", method=name, code=code, ms=round(seconds * 1000, 2), **call.notes)

    def _each_timed(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        arrivals: deque[float] = deque()
        call.on_request.append(lambda _: arrivals.append(time.perf_counter()))
        for response in proceed(call):
            answered = time.perf_counter()
            yield response
            if arrivals and not getattr(response, "more", False):
                self._metrics.time_request(call.method.name, answered - arrivals.popleft())
