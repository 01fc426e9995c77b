"""The Hook port: an operator's code that runs before and after operations."""

from dataclasses import dataclass
from typing import Any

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
    # A copy of the contract's message, not yet validated. Of an upload or a restore, the first.
    request: Any
    # The API key's id, or empty.
    key_id: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    # The name of a gRPC status code: "OK", "NOT_FOUND", "CANCELLED" and so on.
    code: str
    # Of an error, as in the x-error-reason trailer. Otherwise empty.
    reason: str = ""


class Refusal(Failure):
    """Stops an operation, and ends its call. The caller gets the message."""

    def __init__(self, message: str) -> None:
        super().__init__(error_pb2.ERROR_REASON_REFUSED_BY_HOOK, message)


class Hook:
    """Called from many threads at once, even for one operation. Override what you need."""

    def before(self, operation: Operation) -> None:
        """Any error stops the operation. `Refusal` is the one to raise on purpose."""

    def receiving(self, operation: Operation, request: Any) -> None:
        """As `before`, for each later message of an upload or a restore."""

    def sending(self, operation: Operation, response: Any) -> None:
        """Sees each response, and must not change it. An error is only logged."""

    def after(self, operation: Operation, outcome: Outcome) -> None:
        """Called once for each operation, even if a hook refused it. An error is only logged."""

    def close(self) -> None:
        """The server has stopped."""
