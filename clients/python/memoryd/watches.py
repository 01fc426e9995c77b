"""A watch: a space's changes, a whole revision at a time, across lost connections."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

import grpc

from memoryd.connection import Connection
from memoryd.edges import Edge, decode_edge
from memoryd.errors import DeadlineExceededError, UnavailableError, from_rpc_error
from memoryd.memories import Memory, decode_memory
from memoryd.times import decode_time
from memoryd.v1 import history_service_pb2 as pb


@dataclass(slots=True)
class Event:
    """One change to a memory, or to an edge, in which case `id` is its `from_id`."""

    kind: Literal["put", "deleted", "left", "linked", "unlinked"]
    id: str
    memory: Memory | None = None
    edge: Edge | None = None


@dataclass(slots=True)
class Change:
    """All that one revision changed. A watch from `token` goes on with the next one."""

    revision: int
    time: datetime
    events: list[Event]
    token: str


class AsyncWatch:
    """Yields each `Change` once and in order, until it is cancelled or its client is closed.

    A wait that fails or is interrupted loses nothing: the next one starts again from `token`.
    """

    def __init__(self, connection: Connection, request: pb.WatchRequest) -> None:
        self._connection = connection
        self._request = request
        self._call: Any = None
        self._cancelled = False

    @classmethod
    async def start(cls, connection: Connection, request: pb.WatchRequest) -> Self:
        connection.transport.check_open()
        watch = cls(connection, request)
        await connection.retrying(watch._advance)
        return watch

    @property
    def token(self) -> str:
        """Resumes after the last change that was yielded."""
        return self._request.token

    def cancel(self) -> None:
        """Ends the iteration, also while it waits."""
        self._cancelled = True
        self._hang_up()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        while not self._ended:
            if change := await self._connection.retrying(self._advance):
                return change
        raise StopAsyncIteration

    @property
    def _ended(self) -> bool:
        return self._cancelled or self._connection.transport.closed

    async def _advance(self) -> Change | None:
        """Reads up to the next token, and returns the change that came with it, if any."""
        try:
            return await self._read_revision()
        except BaseException as error:
            self._hang_up()
            if self._ended and not _is_interruption(error):
                return None
            if not isinstance(error, grpc.RpcError):
                raise
            if error.code() is grpc.StatusCode.CANCELLED:
                raise UnavailableError("the server cancelled the watch") from None
            raise from_rpc_error(error, self._connection.transport.address) from None

    async def _read_revision(self) -> Change | None:
        transport, call, timeout = self._connection.transport, self._call, None
        if call is None and not self._ended:
            call = self._call = transport.open("Watch", self._request, self._connection.headers)
            # Only the first response is owed at once.
            timeout = self._connection.timeout
        events: list[Event] = []
        # Another thread's `cancel` either finds the call, or is seen here.
        while not self._ended:
            try:
                response: pb.WatchResponse | None = await transport.read(call, timeout)
            except TimeoutError:
                raise DeadlineExceededError(f"no answer in {timeout:g} seconds") from None
            if response is None:
                raise UnavailableError("the server ended the watch")
            decoded = (_decode_event(each, self._request.with_vectors) for each in response.events)
            events += filter(None, decoded)
            if not response.more:
                self._request.token = response.token
                if not events:
                    return None
                return Change(response.revision, decode_time(response.time), events, response.token)
        self._hang_up()
        return None

    def _hang_up(self) -> None:
        call, self._call = self._call, None
        if call is not None:
            call.cancel()


def _is_interruption(error: BaseException) -> bool:
    """grpc.aio raises CancelledError for a cancelled call, as well as for a cancelled task."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return not isinstance(error, Exception)


def _decode_event(message: pb.Event, with_vectors: bool) -> Event | None:
    """None for a kind of event that only a newer server knows."""
    match message.WhichOneof("change"):
        case "put":
            return Event("put", message.put.id, memory=decode_memory(message.put, with_vectors))
        case "deleted_id":
            return Event("deleted", message.deleted_id)
        case "left_id":
            return Event("left", message.left_id)
        case "linked":
            return Event("linked", message.linked.from_id, edge=decode_edge(message.linked))
        case "unlinked":
            return Event("unlinked", message.unlinked.from_id, edge=decode_edge(message.unlinked))
    return None
