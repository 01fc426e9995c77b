"""One base for interceptors that sees all four call shapes alike, as an iterator of responses."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import DecodeError

from memoryd_server.errors import invalid

T = TypeVar("T")

# Health checks must answer whatever else is going on, and their watches take no worker.
_UNTOUCHED = "/grpc.health."
_HANDLERS = {
    "unary_unary": grpc.unary_unary_rpc_method_handler,
    "unary_stream": grpc.unary_stream_rpc_method_handler,
    "stream_unary": grpc.stream_unary_rpc_method_handler,
    "stream_stream": grpc.stream_stream_rpc_method_handler,
}


def _once(work: Callable[[], T]) -> T:
    return work()


class Call:
    """What a handler gets in place of gRPC's context. The interceptors fill it in."""

    def __init__(self, method: str, handler: Any, data: Any, context: grpc.ServicerContext) -> None:
        self.method = method
        self.name = method.rpartition("/")[2]
        # Reflection is not, and has no tenant.
        self.ours = method.startswith("/memoryd.")
        self.streams_in: bool = handler.request_streaming
        self.streams_out: bool = handler.response_streaming
        # The request's bytes, or an iterator of them.
        self.data = data
        self._deserialize = handler.request_deserializer
        self.context = context
        self.tenant = ""
        # The x-user-id and x-correlation-id headers, or empty.
        self.user = self.correlation = ""
        # Runs one message's work under the retry policy.
        self.attempt: Callable[[Callable[[], Any]], Any] = _once
        # Goes into the call's log line. Never content or keys.
        self.notes: dict[str, Any] = {}

    def parse(self, data: bytes) -> Any:
        """gRPC would answer a message that it cannot parse with INTERNAL, unseen by us."""
        try:
            return self._deserialize(data)
        except DecodeError:
            raise invalid("the request", "cannot be parsed. Is all its text UTF-8?") from None


Proceed = Callable[[Call], Iterator[Any]]


class Interceptor(Protocol):
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        """To last as long as the stream does, it must `yield from proceed(call)`."""


class Chain(grpc.ServerInterceptor):
    def __init__(self, interceptors: Sequence[Interceptor]) -> None:
        self._interceptors = interceptors
        self._wrapped: dict[str, Any] = {}

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        """Runs on gRPC's polling thread, so it only looks up a handler."""
        method = handler_call_details.method
        if method not in self._wrapped:
            handler = continuation(handler_call_details)
            if handler is None or method.startswith(_UNTOUCHED):
                return handler
            self._wrapped[method] = self._wrap(method, handler)
        return self._wrapped[method]

    def _wrap(self, method: str, handler: Any) -> Any:
        streams_in, streams_out = handler.request_streaming, handler.response_streaming
        shape = "_".join("stream" if side else "unary" for side in (streams_in, streams_out))
        behaviour = getattr(handler, shape)

        def innermost(call: Call) -> Iterator[Any]:
            given = map(call.parse, call.data) if streams_in else call.parse(call.data)
            result = behaviour(given, call)
            if streams_out:
                yield from result
            else:
                yield result

        proceed: Proceed = innermost
        for interceptor in reversed(self._interceptors):
            proceed = partial(interceptor, proceed)

        def responses(data: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            return proceed(Call(method, handler, data, context))

        def response(data: Any, context: grpc.ServicerContext) -> Any:
            (only,) = responses(data, context)
            return only

        return _HANDLERS[shape](
            responses if streams_out else response, None, handler.response_serializer
        )
