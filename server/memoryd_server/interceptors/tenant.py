"""Reads who is calling, and admits the call."""

import re
import threading
from collections.abc import Iterator
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, invalid
from memoryd_server.interceptors.base import Call, Proceed

DEFAULT_TENANT = "default"

_HEADER = "x-tenant-id"
_NAME = re.compile(r"[!-~](?:[ -~]{0,254}[!-~])?")
_LOGGED = {"x-user-id": "user", "x-correlation-id": "correlation"}
_LOGGED_LENGTH = 256


class Tenant:
    def __init__(self, most_streams: int) -> None:
        self._most_streams = most_streams
        self._streams = threading.Semaphore(most_streams)

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        if call.method.startswith("/memoryd."):
            _identify(call)
        if not call.streams_in:
            yield from proceed(call)
            return
        # An open stream holds a worker, so some must be left for other calls.
        if not self._streams.acquire(blocking=False):
            raise Failure(
                error_pb2.ERROR_REASON_TOO_MANY_STREAMS,
                f"the server is at its limit of {self._most_streams} open streams",
            )
        try:
            yield from proceed(call)
        finally:
            self._streams.release()


def _identify(call: Call) -> None:
    given = set()
    for key, value in call.context.invocation_metadata():
        if key == _HEADER:
            given.add(str(value))
        elif key in _LOGGED:
            call.notes[_LOGGED[key]] = value[:_LOGGED_LENGTH]
    if len(given) > 1:
        raise invalid(_HEADER, "names more than one tenant")
    # An empty header is a mistake, which must not land in the default tenant.
    tenant = given.pop() if given else DEFAULT_TENANT
    if not _NAME.fullmatch(tenant):
        raise invalid(_HEADER, "must be 1 to 256 printable ASCII characters, without outer spaces")
    call.tenant = call.notes["tenant"] = tenant
