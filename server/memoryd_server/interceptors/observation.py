"""Logs one line for each call."""

import time
from collections.abc import Iterator
from typing import Any

import structlog

from memoryd_server.interceptors.base import Call, Proceed


class Observation:
    def __init__(self) -> None:
        self._log = structlog.get_logger().bind()

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        started = time.perf_counter()
        try:
            yield from proceed(call)
            call.notes["code"] = "OK"
        finally:
            # A stream that its caller walked away from ends with no error of ours.
            code = call.notes.pop("code", "CANCELLED")
            write = self._log.error if code in ("INTERNAL", "DATA_LOSS") else self._log.info
            write(
                "call",
                method=call.name,
                code=code,
                ms=round((time.perf_counter() - started) * 1000, 2),
                **call.notes,
            )
