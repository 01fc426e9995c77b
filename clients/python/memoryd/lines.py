"""Sends searches that come in quick succession over an open SearchMany stream.

Starting a call takes both ends about as long as the search itself.
"""

import queue
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import grpc

from memoryd.v1 import memory_service_pb2 as pb

Headers = tuple[tuple[str, str], ...]

# Short, since an open stream holds one of the server's workers and delays its drain.
_LIFE_SECONDS = 2.0
_SUCCESSION_SECONDS = 1.0
_MOST_IDLE = 64


class _Line:
    def __init__(self, channel: grpc.Channel, headers: Headers, timeout: float | None) -> None:
        self.ends_at = time.monotonic() + _LIFE_SECONDS
        self.settings = headers, timeout
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        method: grpc.StreamStreamMultiCallable[bytes, pb.SearchManyResponse] = (
            channel.stream_stream(
                "/memoryd.v1.MemoryService/SearchMany",
                response_deserializer=pb.SearchManyResponse.FromString,
            )
        )
        self._answers = method(_requests(self._outbox, self.ends_at), timeout, headers)

    def ask(self, request: pb.SearchRequest) -> list[pb.SearchResponse] | None:
        self._outbox.put(pb.SearchManyRequest(search=request).SerializeToString())
        pages = []
        with suppress(grpc.RpcError):
            for answer in self._answers:
                if not answer.HasField("page"):
                    break
                pages.append(answer.page)
                if not answer.more:
                    return pages
        return None


def _requests(outbox: queue.SimpleQueue[bytes], ends_at: float) -> Iterator[bytes]:
    with suppress(queue.Empty):
        while (left := ends_at - time.monotonic()) > 0:
            yield outbox.get(timeout=left)


class Lines:
    """Threads may share it. Each search has a line to itself while it waits."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._channel = channel
        self._idle: deque[_Line] = deque(maxlen=_MOST_IDLE)
        self._last: tuple[Headers, float] = (), -_SUCCESSION_SECONDS
        self._rest_until = 0.0

    def search(
        self, request: pb.SearchRequest, headers: Headers, timeout: float | None
    ) -> list[pb.SearchResponse] | None:
        """None leaves the search to a call of its own, which also reports any error."""
        now = time.monotonic()
        (last_headers, last_time), self._last = self._last, (headers, now)
        line = self._take((headers, timeout), now)
        if line is None:
            busy = last_headers == headers and now - last_time < _SUCCESSION_SECONDS
            # The stream's deadline counts from its start, so it must far outlast the line.
            patient = timeout is None or timeout > 5 * _LIFE_SECONDS
            if not (busy and patient) or now < self._rest_until:
                return None
            line = _Line(self._channel, headers, timeout)
        pages = line.ask(request)
        if pages is None:
            self._rest_until = now + _LIFE_SECONDS
        else:
            self._idle.append(line)
        return pages

    def _take(self, settings: tuple[Headers, float | None], now: float) -> _Line | None:
        with suppress(IndexError):
            for _ in range(len(self._idle)):
                line = self._idle.pop()
                # One that is about to end might drop the request.
                if line.ends_at - now > 0.05:
                    if line.settings == settings:
                        return line
                    self._idle.appendleft(line)
        return None
