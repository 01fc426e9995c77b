"""What a call raises: one class for each status code that a caller can act on."""

from typing import Any, cast

import grpc


class MemorydError(Exception):
    """A failed call. `reason` is a name from error.proto, such as "SPACE_NOT_FOUND", or empty."""

    # Set once it has outlasted `retry_for`, so that no enclosing loop waits as long again.
    _given_up = False

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason


class InvalidArgumentError(MemorydError, ValueError):
    """The input was refused, by the client or by the server."""


class NotFoundError(MemorydError):
    """The space, or a memory or an artifact that the call needs, does not exist."""


class AlreadyExistsError(MemorydError):
    """The space exists."""


class ConflictError(MemorydError):
    """Another write came first. Read the memory or the artifact again, then retry."""


class OutOfRangeError(MemorydError):
    """The version, or the position of a watch, is no longer kept. Go on from the present."""


class FailedPreconditionError(MemorydError):
    """The tenant, space or embedder is not in the state that the call needs."""


class ResourceExhaustedError(MemorydError):
    """The server is out of room for this call."""


class UnauthenticatedError(MemorydError):
    """The caller's credentials are missing or wrong."""


class PermissionDeniedError(MemorydError):
    """The caller may not do this."""


class DataLossError(MemorydError):
    """The server's files are damaged, or bytes were changed on the way."""


class UnavailableError(MemorydError):
    """The server or its backend stayed down through the retries. A write may have been applied."""


class DeadlineExceededError(MemorydError, TimeoutError):
    """No answer came in time. A write may have been applied."""


BY_CODE: dict[grpc.StatusCode, type[MemorydError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgumentError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExistsError,
    grpc.StatusCode.ABORTED: ConflictError,
    grpc.StatusCode.OUT_OF_RANGE: OutOfRangeError,
    grpc.StatusCode.FAILED_PRECONDITION: FailedPreconditionError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhaustedError,
    grpc.StatusCode.UNAUTHENTICATED: UnauthenticatedError,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDeniedError,
    grpc.StatusCode.DATA_LOSS: DataLossError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceededError,
}


def from_rpc_error(error: grpc.RpcError, address: str) -> MemorydError:
    trailers = dict(iter(cast(Any, error.trailing_metadata()) or ()))
    reason = trailers.get("x-error-reason", "")
    message = error.details() or error.code().name
    if error.code() is grpc.StatusCode.UNAVAILABLE and not reason:
        message = f"cannot reach memoryd at {address} ({message})"
    return BY_CODE.get(error.code(), MemorydError)(message, reason)


def invalid(field: str, cause: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{field} {cause}", "INVALID_FIELD")


def client_closed() -> FailedPreconditionError:
    return FailedPreconditionError("the client is closed")
