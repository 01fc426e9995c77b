"""Turns failures into statuses. A fault's own text goes to the log, never to the caller."""

import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from memoryd.v1 import error_pb2 as reasons
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Call, Proceed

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
}
_WORTH_RETRYING = (reasons.ERROR_REASON_BACKEND_UNAVAILABLE, reasons.ERROR_REASON_TOO_MANY_STREAMS)
_RETRY_AFTER_MS = 1000


class Errors:
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        try:
            yield from proceed(call)
        except Failure as failure:
            if failure.cause:
                call.notes["cause"] = failure.cause
            _abort(call, failure)
        except Exception as error:
            if isinstance(error, grpc.RpcError) and not call.context.is_active():
                raise
            call.notes["exception"] = traceback.format_exc()
            message = "the server met a fault of its own. Its log has the cause."
            _abort(call, Failure(reasons.ERROR_REASON_UNSPECIFIED, message))


def reason_name(reason: reasons.ErrorReason.ValueType) -> str:
    return reasons.ErrorReason.Name(reason).removeprefix("ERROR_REASON_")


def _abort(call: Call, failure: Failure) -> NoReturn:
    code = CODES[failure.reason]
    reason = reason_name(failure.reason)
    call.notes.update(code=code.name, reason=reason)
    status = status_pb2.Status(code=code.value[0], message=failure.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="memoryd"))
    if failure.reason in _WORTH_RETRYING:
        advice = error_details_pb2.RetryInfo()
        advice.retry_delay.FromMilliseconds(_RETRY_AFTER_MS)
        status.details.add().Pack(advice)
    call.context.set_trailing_metadata(
        (("grpc-status-details-bin", status.SerializeToString()), ("x-error-reason", reason))
    )
    call.context.abort(code, failure.message)
