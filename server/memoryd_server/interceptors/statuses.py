"""The status that each failure is sent as."""

from typing import NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from memoryd.v1 import error_pb2 as reasons
from memoryd_server.errors import Failure

CODES = {
    reasons.ERROR_REASON_UNSPECIFIED: StatusCode.INTERNAL,
    reasons.ERROR_REASON_INVALID_FIELD: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_VECTOR_SIZE_MISMATCH: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_REVISION_MISMATCH: StatusCode.ABORTED,
    reasons.ERROR_REASON_LIMIT_EXCEEDED: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_BACKEND_UNAVAILABLE: StatusCode.UNAVAILABLE,
    reasons.ERROR_REASON_SPACE_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.ERROR_REASON_SPACE_EXISTS: StatusCode.ALREADY_EXISTS,
    reasons.ERROR_REASON_MEMORY_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.ERROR_REASON_REQUEST_ID_REUSED: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_INVALID_PAGE_TOKEN: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_MODEL_MISMATCH: StatusCode.FAILED_PRECONDITION,
    reasons.ERROR_REASON_EMBEDDER_UNUSABLE: StatusCode.FAILED_PRECONDITION,
    reasons.ERROR_REASON_INVALID_SNAPSHOT: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_TENANT_NOT_EMPTY: StatusCode.FAILED_PRECONDITION,
    reasons.ERROR_REASON_TOO_MANY_STREAMS: StatusCode.RESOURCE_EXHAUSTED,
    reasons.ERROR_REASON_STORAGE_FULL: StatusCode.RESOURCE_EXHAUSTED,
    reasons.ERROR_REASON_STORAGE_CORRUPT: StatusCode.DATA_LOSS,
    reasons.ERROR_REASON_NO_LONGER_KEPT: StatusCode.OUT_OF_RANGE,
    reasons.ERROR_REASON_INVALID_WATCH_TOKEN: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_ARTIFACT_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.ERROR_REASON_CHECKSUM_MISMATCH: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_SCHEMA_VIOLATION: StatusCode.INVALID_ARGUMENT,
    reasons.ERROR_REASON_CONFLICT: StatusCode.ABORTED,
    reasons.ERROR_REASON_REFUSED_BY_HOOK: StatusCode.PERMISSION_DENIED,
    reasons.ERROR_REASON_INVALID_KEY: StatusCode.UNAUTHENTICATED,
    reasons.ERROR_REASON_NOT_ALLOWED: StatusCode.PERMISSION_DENIED,
    reasons.ERROR_REASON_RATE_LIMITED: StatusCode.RESOURCE_EXHAUSTED,
    reasons.ERROR_REASON_QUOTA_EXCEEDED: StatusCode.RESOURCE_EXHAUSTED,
    reasons.ERROR_REASON_STREAM_IDLE: StatusCode.UNAVAILABLE,
}
_WORTH_RETRYING = (
    reasons.ERROR_REASON_BACKEND_UNAVAILABLE,
    reasons.ERROR_REASON_TOO_MANY_STREAMS,
    reasons.ERROR_REASON_RATE_LIMITED,
)
_RETRY_AFTER_MS = 1000


def reason_name(reason: reasons.ErrorReason.ValueType) -> str:
    return reasons.ErrorReason.Name(reason).removeprefix("ERROR_REASON_")


def describe(context: grpc.ServicerContext, failure: Failure) -> None:
    code, reason = CODES[failure.reason], reason_name(failure.reason)
    status = status_pb2.Status(code=code.value[0], message=failure.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="memoryd"))
    if failure.reason in _WORTH_RETRYING:
        advice = error_details_pb2.RetryInfo()
        advice.retry_delay.FromMilliseconds(_RETRY_AFTER_MS)
        status.details.add().Pack(advice)
    context.set_code(code)
    context.set_details(failure.message)
    context.set_trailing_metadata(
        (("grpc-status-details-bin", status.SerializeToString()), ("x-error-reason", reason))
    )


def abort(context: grpc.ServicerContext, failure: Failure | None) -> NoReturn:
    """Without a failure, the caller has gone."""
    if failure is None:
        context.abort(StatusCode.CANCELLED, "")
    describe(context, failure)
    context.abort(CODES[failure.reason], failure.message)
