"""Caps the calls that last as long as their caller likes, since each holds a worker."""

import threading
from collections.abc import Iterator
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Call, Proceed

# These take one request, and then go at the pace of whoever reads them.
_LONG_ANSWERS = ("Save", "Download", "RunUpkeep")


class _Cap:
    def __init__(self, most: int, what: str) -> None:
        self.room = threading.Semaphore(most)
        self.message = f"the server is at its limit of {most} open {what}"


class Streams:
    """Watches and searches may stay open while idle, so they cannot crowd out imports."""

    def __init__(self) -> None:
        self._streams = _Cap(limits.STREAMS, "streams")
        self._by_name = {
            "Watch": _Cap(limits.WATCHES, "watches"),
            "SearchMany": _Cap(limits.STREAMS, "search streams"),
            **dict.fromkeys(_LONG_ANSWERS, self._streams),
        }

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        cap = self._by_name.get(call.name, self._streams if call.streams_in else None)
        return _within(cap, proceed, call) if cap else proceed(call)


def _within(cap: _Cap, proceed: Proceed, call: Call) -> Iterator[Any]:
    if not cap.room.acquire(blocking=False):
        raise Failure(error_pb2.ERROR_REASON_TOO_MANY_STREAMS, cap.message)
    try:
        yield from proceed(call)
    finally:
        cap.room.release()
