"""The Hook port: code of an operator's that runs before and after operations."""

from dataclasses import dataclass
from typing import Any, Protocol

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    """A call, or one message of a stream whose messages are answered one by one."""

    # Such as "Upsert".
    method: str
    tenant: str
    # The x-user-id and x-correlation-id headers, or empty.
    user: str
    correlation: str
    # The contract's message, which a hook must not change. Of an upload or a restore, the first.
    request: Any


@dataclass(frozen=True, slots=True)
class Outcome:
    # The name of a gRPC status code: "OK", "NOT_FOUND", "CANCELLED" and so on.
    code: str
    # Of an error, as in the x-error-reason trailer. Otherwise empty.
    reason: str = ""


class Refusal(Failure):
    """Stops an operation. The caller gets the message."""

    def __init__(self, message: str) -> None:
        super().__init__(error_pb2.ERROR_REASON_REFUSED_BY_HOOK, message)


class Hook(Protocol):
    """Called from many threads at once. One operation's calls may come on different threads."""

    def before(self, operation: Operation) -> None:
        """Any error stops the operation. `Refusal` is the one to raise on purpose."""

    def sending(self, operation: Operation, response: Any) -> None:
        """Sees each response before the caller does. An error is logged, and changes nothing."""

    def after(self, operation: Operation, outcome: Outcome) -> None:
        """Called once for each operation, however it ended. An error is logged, as above."""

    def close(self) -> None: ...
