"""One streaming call, driven from the caller's side."""

import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

import grpc
from google.protobuf.message import Message

from memoryd.errors import DeadlineExceededError, MemorydError, from_rpc_error
from memoryd.transport import Headers, Transport

_Response = TypeVar("_Response", bound=Message)

# `send` does not block until this many requests wait for the network.
BACKLOG = 16


class Stream(Generic[_Response]):
    """Requests go through a queue, so that the caller's code never runs on a thread of gRPC's.

    `timeout` bounds each wait and not the whole call, which takes as long as its data needs.
    All call shapes are the same on the wire, so this serves any streaming method.
    """

    def __init__(
        self,
        transport: Transport,
        method: str,
        response_type: type[_Response],
        headers: Headers,
        timeout: float | None,
    ) -> None:
        self._address = transport.address
        self._timeout = math.inf if timeout is None else timeout
        self._due = math.inf
        self._timed_out = False
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(BACKLOG)
        self._ended = threading.Event()
        self._call = transport.channel.stream_stream(
            f"/memoryd.v1.{method}", response_deserializer=response_type.FromString
        )(self._requests(), metadata=headers)
        if not self._call.add_callback(self._end):
            self._end()
        if timeout is not None:
            threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._call.cancel()
        self._end()

    def send(self, request: bytes) -> bool:
        """False when the call has ended, in which case `receive` says why."""
        self._due = time.monotonic() + self._timeout
        sent = not self._ended.is_set() and self._room.acquire()
        self._due = math.inf
        if sent:
            self._outbox.put(request)
        return sent

    def finish(self) -> None:
        """Tells the server that no request follows."""
        self._outbox.put(None)

    def receive(self) -> _Response | None:
        """The next response, or None when the call has ended well."""
        self._due = time.monotonic() + self._timeout
        try:
            response: _Response | None = next(self._call, None)
        except grpc.RpcError as error:
            if self._timed_out:
                raise DeadlineExceededError(f"no answer in {self._timeout:g} seconds") from None
            raise from_rpc_error(error, self._address) from None
        finally:
            self._due = math.inf
        return response

    def expect(self) -> _Response:
        """The next response, where one is owed."""
        response = self.receive()
        if response is None:
            raise MemorydError("the server ended the call without answering")
        return response

    def drain(self) -> None:
        """Waits for the end of a call whose answers are all in, which no failure can undo."""
        with suppress(MemorydError):
            self.receive()

    def _requests(self) -> Iterator[Any]:
        for request in iter(self._outbox.get, None):
            self._room.release()
            yield request

    def _end(self) -> None:
        self._ended.set()
        self._room.release()
        self.finish()

    def _watch(self) -> None:
        while not self._ended.wait(max(0, min(self._timeout, self._due - time.monotonic()))):
            if time.monotonic() >= self._due:
                self._timed_out = True
                self._call.cancel()
                return
