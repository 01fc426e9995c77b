"""One call: its messages, who makes it, and how it ends."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError

from memoryd_server import pacing
from memoryd_server.engine.feeds import Resume, Subscription
from memoryd_server.errors import Failure, invalid
from memoryd_server.interceptors import statuses
from memoryd_server.interceptors.rules import Rule
from memoryd_server.model.callers import Caller, Stopped
from memoryd_server.model.keys import Key
from memoryd_server.model.messages import check_fields

T = TypeVar("T")

_NOBODY = Caller("")


def _once(work: Callable[[], T]) -> T:
    return work()


class Method:
    def __init__(self, path: str, handler: Any, rule: Rule | None) -> None:
        self.name = path.rpartition("/")[2]
        self.rule = rule
        self.streams_in: bool = handler.request_streaming
        self.streams_out: bool = handler.response_streaming
        # Each of its requests is answered before the next.
        self.one_by_one = self.streams_in and self.streams_out
        self._deserialize = handler.request_deserializer

    def parse(self, data: bytes) -> Any:
        """gRPC would answer a message that it cannot parse with INTERNAL, unseen by us."""
        check_fields("the request", data, self._deserialize.__self__.DESCRIPTOR)
        try:
            return self._deserialize(data)
        except DecodeError:
            raise invalid("the request", "cannot be parsed. Is all its text UTF-8?") from None


class Call:
    """What a handler gets in place of gRPC's context. The interceptors fill it in."""

    caller = _NOBODY
    key: Key
    # The x-correlation-id header, or empty.
    correlation = ""
    failure: Failure | None = None
    # Since when it has waited for its caller to send, and to read.
    receiving_since: float | None = None
    sending_since: float | None = None
    # Whether it is a watch that has slept, and so cannot be counted on to check its own key.
    sleeps = False

    def __init__(
        self,
        method: Method,
        requests: Iterator[bytes],
        context: grpc.ServicerContext,
        send: Callable[[Any], None] | None,
    ) -> None:
        """`send` takes each response and then None. A call of one message each way has none."""
        self.method, self.context = method, context
        self._requests, self._send = requests, send
        self._only: bytes | None = None
        # Held by whoever sends the status.
        self._ending = threading.Lock()
        # Each runs for every message that comes in, or goes out, and may refuse it.
        self.on_request: list[Callable[[bytes], None]] = []
        self.on_response: list[Callable[[], None]] = []
        # Each runs at every `check`.
        self.on_check: list[Callable[[], None]] = []
        # Runs the work of one message of a request stream.
        self.attempt: Callable[[Callable[[], Any]], Any] = _once
        # Goes into the call's log line. Never content or tokens.
        self.notes: dict[str, Any] = {}

    def check(self) -> None:
        if not self.context.is_active():
            raise Stopped(self.failure)
        for step in self.on_check:
            step()
        pacing.give_way()

    def receive(self) -> bytes | None:
        """The next request, or None once the caller has sent them all."""
        self.receiving_since = time.monotonic()
        try:
            data = next(self._requests, None)
        except grpc.RpcError as error:
            # gRPC keeps the error with the call: a cycle that would hold these frames' messages.
            error.__traceback__ = None
            raise Stopped(self.failure) from None
        finally:
            self.receiving_since = None
        if data is None:
            self.check()
        else:
            for step in self.on_request:
                step(data)
        return data

    def request(self) -> bytes:
        """The only one, as often as it is asked for."""
        if self._only is None:
            self._only = self.receive()
            if self._only is None:
                raise invalid("the call", "has no request")
        return self._only

    def send(self, response: Any) -> None:
        assert self._send
        self.sending_since = time.monotonic()
        self._send(response)
        self.sending_since = None

    def sleep(self, subscription: Subscription, resume: Resume) -> bool:
        """Says whether it now sleeps. The end of the call wakes it too."""
        if not self.sleeps:
            self.sleeps = True
            if not self.context.add_callback(subscription.wake):
                return False
        return subscription.sleep(resume)

    def finish(self) -> None:
        """Sends a stream's status, unless that has been done."""
        if self._send and self._ending.acquire(blocking=False):
            if self.failure:
                statuses.describe(self.context, self.failure)
            self._send(None)

    def release(self) -> None:
        """These lead back to the call, so its messages would be held until a collection."""
        self.caller, self.attempt = _NOBODY, _once
        self.on_request, self.on_response, self.on_check = [], [], []

    def interrupt(self, failure: Failure) -> None:
        """Ends it from another thread. Only a caller that is reading can be told why."""
        self.failure = failure
        if self._send and self.sending_since is None:
            self.finish()
        else:
            self.context.cancel()
