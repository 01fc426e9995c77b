"""Divides calls into operations, and shows each to the hooks. It lies outside Retry."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import structlog

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Call, Proceed
from memoryd_server.interceptors.errors import CODES, reason_name
from memoryd_server.ports.hook import Hook, Operation, Outcome

log = structlog.get_logger()

_OK, _CANCELLED = Outcome("OK"), Outcome("CANCELLED")


class Hooks:
    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._hooks = hooks

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        return _Operations(self._hooks, call).run(proceed) if call.ours else proceed(call)


class _Operations:
    """Those of one call. A handler may read ahead on another thread, even past the call's end."""

    def __init__(self, hooks: Sequence[Hook], call: Call) -> None:
        self._hooks, self._call = hooks, call
        self._one_by_one = call.streams_in and call.streams_out
        self._open: deque[Operation] = deque()
        self._ended = False
        self._lock = threading.Lock()

    def run(self, proceed: Proceed) -> Iterator[Any]:
        call, outcome = self._call, _CANCELLED
        try:
            if call.streams_in:
                call.data = self._admitted(call.data)
            else:
                self._begin(call.parse(call.data))
            for response in proceed(call):
                self._answer(response)
                yield response
            # A single response may tell of a write, which stands even if nobody is listening.
            if not call.streams_out or call.context.is_active():
                outcome = _OK
        except Failure as failure:
            outcome = _failed(failure.reason)
            raise
        except Exception:
            if call.context.is_active():
                outcome = _failed(error_pb2.ERROR_REASON_UNSPECIFIED)
            raise
        finally:
            self._end(outcome)

    def _admitted(self, messages: Iterator[bytes]) -> Iterator[bytes]:
        operation = None
        for data in messages:
            request = self._call.parse(data)
            if operation is None or self._one_by_one:
                operation = self._begin(request)
            else:
                for hook in self._hooks:
                    hook.receiving(operation, request)
            yield data

    def _begin(self, request: Any) -> Operation:
        call = self._call
        operation = Operation(call.name, call.tenant, call.user, call.correlation, request)
        try:
            for hook in self._hooks:
                hook.before(operation)
        finally:
            with self._lock:
                self._open.append(operation)
                too_late = self._ended
            if too_late:
                self._end(_CANCELLED)
        return operation

    def _answer(self, response: Any) -> None:
        if not self._open:
            return
        operation = self._open[0]
        self._tell(lambda hook: hook.sending(operation, response))
        if self._one_by_one and not getattr(response, "more", False):
            # A search that fails does not end its stream.
            rejection = getattr(response, "rejection", None)
            outcome = _failed(rejection.reason) if rejection and rejection.ByteSize() else _OK
            self._finish(self._open.popleft(), outcome)

    def _end(self, outcome: Outcome) -> None:
        """The outcome is the oldest open operation's. Any later one was only read ahead."""
        with self._lock:
            self._ended = True
            left, self._open = self._open, deque()
        for operation in left:
            self._finish(operation, outcome)
            outcome = _CANCELLED

    def _finish(self, operation: Operation, outcome: Outcome) -> None:
        self._tell(lambda hook: hook.after(operation, outcome))

    def _tell(self, step: Callable[[Hook], None]) -> None:
        """The work is done by now, so a hook's fault must not pass for its failure."""
        for hook in self._hooks:
            try:
                step(hook)
            except Exception:
                log.exception("hook failed", hook=type(hook).__name__, method=self._call.name)


def _failed(reason: error_pb2.ErrorReason.ValueType) -> Outcome:
    return Outcome(CODES[reason].name, reason_name(reason))
