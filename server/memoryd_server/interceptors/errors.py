"""Settles how a call ends. A fault's traceback goes to the log, never to the caller."""

from collections.abc import Iterator
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server import logs
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.interceptors.statuses import CODES, reason_name
from memoryd_server.model.callers import Stopped


def failure_of(error: Exception) -> Failure | None:
    """None if the caller walked away."""
    if isinstance(error, Stopped):
        return error.failure
    if isinstance(error, Failure):
        return error
    message = "the server met a fault of its own. Its log has the cause."
    return Failure(error_pb2.ERROR_REASON_UNSPECIFIED, message)


class Errors:
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        try:
            yield from proceed(call)
            call.notes["code"] = "OK"
        except Exception as error:
            if not isinstance(error, Failure | Stopped):
                call.notes["exception"] = logs.trace(error)
            if failure := failure_of(error):
                # A copy, since the traceback's frames lead back to the call, and hold its data.
                call.failure = Failure(failure.reason, failure.message)
                call.notes["code"] = CODES[failure.reason].name
                call.notes["reason"] = reason_name(failure.reason)
                if failure.cause:
                    call.notes["cause"] = failure.cause
