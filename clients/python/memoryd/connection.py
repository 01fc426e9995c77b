"""Calls with headers, deadlines and retries."""

import math
import random
import re
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from memoryd.errors import MemorydError, UnavailableError, from_rpc_error, invalid
from memoryd.streams import Stream
from memoryd.transport import Headers, Transport

_Response = TypeVar("_Response", bound=Message)
_Note = TypeVar("_Note")
_T = TypeVar("_T")

PAGE_SIZE = 1000

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_BUSY = ("TOO_MANY_STREAMS", "RATE_LIMITED")


@dataclass(frozen=True, slots=True)
class Connection:
    transport: Transport
    # They may hold a key.
    headers: Headers = field(repr=False)
    timeout: float | None
    retry_for: float

    def __post_init__(self) -> None:
        for name, value in self.headers:
            if not re.fullmatch(r"[a-z0-9_.-]+", name):
                raise invalid(f"{name!r:.60}", "is not a header's name")
            if not (isinstance(value, str) and re.fullmatch(r"[ -~]+", value)):
                raise invalid(name, "must be printable ASCII, and not empty")

    async def call(self, method: str, request: Message) -> list[Any]:
        """All the responses to one request, which must be safe to send again."""
        timeout = self.timeout
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        outage = None
        while True:
            self.transport.check_open()
            try:
                return await self.transport.call(method, request, self.headers, timeout)
            except grpc.RpcError as error:
                failure = from_rpc_error(error, self.transport.address)
            outage = outage or Outage(self, deadline)
            await outage.pause_or_raise(failure)
            if timeout is not None:
                timeout = deadline - time.monotonic()

    async def pages(self, method: str, request: Any) -> AsyncGenerator[Any, None]:
        while True:
            [page] = await self.call(method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def stream(self, method: str, response_type: type[_Response]) -> Stream[_Response]:
        self.transport.check_open()
        return Stream(self.transport, method, response_type, self.headers, self.timeout)

    async def retrying(self, attempt: Callable[[], Awaitable[_T]]) -> _T:
        """For work that is safe to start again."""
        outage = None
        while True:
            try:
                return await attempt()
            except MemorydError as failure:
                outage = outage or Outage(self)
                await outage.pause_or_raise(failure)

    async def responses(
        self, method: str, response_type: type[_Response], request: Message
    ) -> AsyncGenerator[_Response, None]:
        """Yields one request's responses as they come. It is retried only until the first."""
        wait = self.transport.wait
        with ExitStack() as streams:

            async def start() -> tuple[Stream[_Response], _Response | None]:
                stream = streams.enter_context(self.stream(method, response_type))
                stream.send(request.SerializeToString())
                stream.finish()
                return stream, await wait(stream.receive)

            stream, response = await self.retrying(start)
            while response is not None:
                yield response
                response = await wait(stream.receive)

    async def pipeline(
        self,
        method: str,
        response_type: type[_Response],
        requests: AsyncIterator[tuple[bytes, _Note]],
        window: int,
        more: Callable[[_Response], bool] = lambda _: False,
    ) -> AsyncGenerator[tuple[_Note, list[_Response]], None]:
        """Keeps up to `window` requests in flight, and yields each one's note and responses.

        Unanswered requests are sent again on a new stream. If `requests` raises, those in
        flight are answered first, so that the caller knows which of them took effect.
        """
        unanswered: deque[tuple[bytes, _Note]] = deque()
        exhausted = False
        source_error: Exception | None = None
        outage = None
        while unanswered or not exhausted:
            with self.stream(method, response_type) as stream:
                for request, _ in unanswered:
                    stream.send(request)
                while True:
                    while not exhausted and len(unanswered) < window:
                        try:
                            unanswered.append(await anext(requests))
                            stream.send(unanswered[-1][0])
                        except StopAsyncIteration:
                            exhausted = True
                        except Exception as error:
                            exhausted, source_error = True, error
                    if exhausted:
                        stream.finish()
                    try:
                        if not unanswered:
                            # Without this, the server would see a cancelled call.
                            await self.transport.wait(stream.drain)
                            break
                        responses = [await self.transport.wait(stream.expect)]
                        while more(responses[-1]):
                            responses.append(await self.transport.wait(stream.expect))
                    except MemorydError as failure:
                        outage = outage or Outage(self)
                        await outage.pause_or_raise(failure)
                        break
                    outage = None
                    yield unanswered.popleft()[1], responses
        if source_error:
            raise source_error


class Calls:
    """The base of each group of a client's calls."""

    _connection: Connection
    _space: str


class Outage:
    """A run of failures, retried with jittered backoff until the connection's patience ends."""

    def __init__(self, connection: Connection, deadline: float = math.inf) -> None:
        self._transport = connection.transport
        self._end = min(deadline, time.monotonic() + connection.retry_for)
        self._pause = _FIRST_PAUSE

    async def pause_or_raise(self, failure: MemorydError) -> None:
        if isinstance(failure, UnavailableError) and not failure.reason:
            self._transport.keep_connecting()
        pause = self._pause * random.uniform(0.5, 1)
        may_pass = isinstance(failure, UnavailableError) or failure.reason in _BUSY
        if not may_pass or failure._given_up or time.monotonic() + pause >= self._end:
            failure._given_up = True
            raise failure
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        await self._transport.sleep(pause)
