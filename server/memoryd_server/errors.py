"""The errors that callers and operators see."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from memoryd.v1 import error_pb2
from memoryd.v1.error_pb2 import ErrorReason

_QUOTED_LENGTH = 60


class Failure(Exception):
    """A failure that a caller can act on. Its message is public; its `__cause__` is only logged."""

    def __init__(self, reason: ErrorReason.ValueType, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message

    @property
    def cause(self) -> str | None:
        """For the log alone. PostgreSQL quotes rows and values in its further lines."""
        if isinstance(self.__cause__, grpc.Call):
            return f"{self.__cause__.code().name}: {self.__cause__.details()}"
        return None if self.__cause__ is None else str(self.__cause__).partition("\n")[0]

    def at(self, place: str) -> "Failure":
        """The same failure, saying which item of a request it is about."""
        return Failure(self.reason, f"{place}: {self.message}")


class Unavailable(Failure):
    """A backend fault that may pass."""

    def __init__(
        self, message: str, *, maybe_applied: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(error_pb2.ERROR_REASON_BACKEND_UNAVAILABLE, message)
        self.maybe_applied = maybe_applied
        # How many seconds the backend asked to be left alone.
        self.retry_after = retry_after


class SetupError(Exception):
    """The server cannot start as it was told to. The message says what to change."""


@contextmanager
def explained() -> Iterator[None]:
    """An operator has no server's log to find the cause in."""
    try:
        yield
    except Failure as failure:
        cause = f" ({failure.cause})" if failure.cause else ""
        raise SetupError(failure.message + cause) from failure


def invalid(field: str, cause: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_INVALID_FIELD, f"{field} {cause}")


def over_limit(field: str, limit: int, unit: str) -> Failure:
    return Failure(
        error_pb2.ERROR_REASON_LIMIT_EXCEEDED, f"{field} is over the limit of {limit:,} {unit}"
    )


def not_allowed(message: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_NOT_ALLOWED, message)


def check_count(field: str, count: int, limit: int, unit: str = "items") -> None:
    if count < 0:
        raise invalid(field, "must not be negative")
    if count > limit:
        raise over_limit(field, limit, unit)


def quoted(text: str) -> str:
    """A caller's text, made safe for a message: long status details break the status itself."""
    return repr(text[:_QUOTED_LENGTH]) + ("..." if len(text) > _QUOTED_LENGTH else "")
