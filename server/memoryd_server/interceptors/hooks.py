"""Divides calls into operations, and shows each to the hooks. It lies outside Retry."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server.engine.feeds import Subscription
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.interceptors.errors import failure_of
from memoryd_server.interceptors.statuses import CODES, reason_name
from memoryd_server.logs import log
from memoryd_server.ports.hook import Hook, Operation, Outcome

_OK, _CANCELLED = Outcome("OK"), Outcome("CANCELLED")


class Hooks:
    def __init__(self, hooks: Sequence[Hook]) -> None:
        self._hooks = hooks

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        ours = call.method.rule and call.method.rule.role
        return _Operations(self._hooks, call).run(proceed) if ours else proceed(call)


class _Operations:
    """Those of one call. A handler may read ahead on another thread, even past the call's end."""

    def __init__(self, hooks: Sequence[Hook], call: Call) -> None:
        self._hooks, self._call, self._caller = hooks, call, call.caller
        self._one_by_one = call.method.one_by_one
        self._open: deque[Operation] = deque()
        self._operation: Operation | None = None
        self._ended = False
        self._lock = threading.Lock()

    def run(self, proceed: Proceed) -> Iterator[Any]:
        call, outcome = self._call, _CANCELLED
        try:
            if call.method.streams_in:
                call.on_request.append(self._admit)
            else:
                self._begin(call.method.parse(call.request()))
            for response in proceed(call):
                self._answer(response)
                yield response
            outcome = _OK
        except Exception as error:
            if failure := failure_of(error):
                outcome = _failed(failure.reason)
            raise
        finally:
            self._end(outcome)

    def _admit(self, data: bytes) -> None:
        request = self._call.method.parse(data)
        if self._operation is None or self._one_by_one:
            self._operation = self._begin(request)
        else:
            for hook in self._hooks:
                hook.receiving(self._operation, request)

    def _begin(self, request: Any) -> Operation:
        call, caller = self._call, self._caller
        operation = Operation(
            call.method.name, caller.tenant, caller.user, call.correlation, request, call.key.id
        )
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
        if not self._open or isinstance(response, Subscription):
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
                log.exception(
                    "hook failed", hook=type(hook).__name__, method=self._call.method.name
                )


def _failed(reason: error_pb2.ErrorReason.ValueType) -> Outcome:
    return Outcome(CODES[reason].name, reason_name(reason))
