"""One base for interceptors that sees all four call shapes alike, as an iterator of responses."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Protocol, cast

import grpc

from memoryd_server import cores
from memoryd_server.engine.feeds import Subscription
from memoryd_server.interceptors import statuses
from memoryd_server.interceptors.calls import Call, Method
from memoryd_server.interceptors.rules import RULES

# Health checks must answer whatever else is going on, so they have workers of their own.
_HEALTH = ("/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch")

Proceed = Callable[[Call], Iterator[Any]]


class Interceptor(Protocol):
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        """To last as long as the stream does, it must `yield from proceed(call)`."""


class Chain(grpc.ServerInterceptor):
    """gRPC is told that every method takes a stream, which is the same on the wire.

    It would otherwise wait for a whole request, on a worker, before anyone's key is looked at.
    """

    def __init__(
        self, interceptors: Sequence[Interceptor], workers: Executor, health_workers: Executor
    ) -> None:
        self._interceptors = interceptors
        self._workers = workers
        self._health_workers = health_workers
        self._wrapped: dict[str, Any] = {}

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        """Runs on gRPC's polling thread, so it only looks up a handler."""
        cores.enlist_poller()
        path = handler_call_details.method
        if path not in self._wrapped:
            handler = continuation(handler_call_details)
            if handler is None:
                return None
            self._wrapped[path] = (
                self._apart(handler) if path in _HEALTH else self._wrap(path, handler)
            )
        return self._wrapped[path]

    def _apart(self, handler: Any) -> Any:
        shape = _shape(handler)
        behaviour: Any = partial(getattr(handler, shape))
        behaviour.experimental_thread_pool = self._health_workers
        behaviour.experimental_non_blocking = handler.response_streaming
        return handler._replace(**{shape: behaviour})

    def _wrap(self, path: str, handler: Any) -> Any:
        method, behaviour = (
            Method(path, handler, RULES.get(path)),
            getattr(handler, _shape(handler)),
        )

        def innermost(call: Call) -> Iterator[Any]:
            if method.streams_in:
                result = behaviour(map(method.parse, iter(call.receive, None)), call)
            else:
                result = behaviour(method.parse(call.request()), call)
            if not method.streams_out:
                yield result
                return
            for response in result:
                for step in call.on_response:
                    step()
                yield response
                call.check()

        proceed: Proceed = innermost
        for interceptor in reversed(self._interceptors):
            proceed = partial(interceptor, proceed)

        def answer(requests: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            call = Call(method, requests, context, None)
            responses = list(proceed(call))
            if not responses:
                statuses.abort(context, call.failure)
            return responses[0]

        def stream(requests: Iterator[bytes], context: grpc.ServicerContext, send: Any) -> None:
            call = Call(method, requests, context, send)
            self._pump(call, cast(Generator[Any, None, None], proceed(call)))

        if not (method.streams_in or method.streams_out):
            return grpc.stream_unary_rpc_method_handler(answer, None, handler.response_serializer)
        # As in gRPC's own health service. Another thread can then end the call with a status.
        stream.experimental_non_blocking = True  # type: ignore[attr-defined]
        return grpc.stream_stream_rpc_method_handler(
            cast(Any, stream), None, handler.response_serializer
        )

    def _pump(self, call: Call, responses: Generator[Any, None, None]) -> None:
        """Sends until the stream ends, or until a watch sleeps. Another worker then goes on."""
        try:
            for response in responses:
                if not isinstance(response, Subscription):
                    call.send(response)
                elif call.sleep(
                    response, partial(self._workers.submit, self._pump, call, responses)
                ):
                    return
        except BaseException:
            responses.close()
            call.context.cancel()
            raise
        call.finish()


def _shape(handler: Any) -> str:
    sides = handler.request_streaming, handler.response_streaming
    return "_".join("stream" if side else "unary" for side in sides)
