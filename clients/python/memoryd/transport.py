"""The two ways of waiting for the network: blocking the thread, and asyncio.

All else is written once, as coroutines over `Transport`. Those of `BlockingTransport` never
suspend, so the blocking client runs them to their end without an event loop.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from memoryd.errors import client_closed
from memoryd.v1.admin_service_pb2_grpc import AdminServiceStub
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub

_T = TypeVar("_T")

Headers = tuple[tuple[str, str], ...]

_LATE_SERVICES = ("Artifact", "Graph", "History", "Operator", "Upkeep", "Usage")
_KNOCK_SECONDS = 5
_CHANNEL_OPTIONS = (
    # gRPC's own backoff grows to two minutes, long after a restarted server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Finds a dead peer during a call with no deadline. Servers allow a ping in five minutes.
    ("grpc.keepalive_time_ms", 360_000),
    # Reads the answer to a search on the caller's thread, instead of starting one for each call.
    ("SingleThreadedUnaryStream", 1),
)


class _Methods(dict[str, Any]):
    """Methods by name. Most programs use only the first two services, so the others load late."""

    def __init__(self, channel: grpc.Channel | grpc.aio.Channel) -> None:
        super().__init__(vars(MemoryServiceStub(channel)) | vars(AdminServiceStub(channel)))
        self._channel = channel

    def __missing__(self, name: str) -> Any:
        methods: dict[str, Any] = {}
        for service in _LATE_SERVICES:
            stubs = import_module(f"memoryd.v1.{service.lower()}_service_pb2_grpc")
            methods |= vars(getattr(stubs, f"{service}ServiceStub")(self._channel))
        self.update(methods)
        return methods[name]


class Transport(ABC):
    closed = False
    _knock: "grpc.Future[bytes] | None" = None

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None) -> None:
        self.address = address
        self._credentials = credentials
        self.channel: grpc.Channel = self._connect(grpc, _CHANNEL_OPTIONS)

    @property
    @abstractmethod
    def _methods(self) -> _Methods: ...

    def check_open(self) -> None:
        if self.closed:
            raise client_closed()

    def keep_connecting(self) -> None:
        """In grpcio 1.76 and before, a channel that no call waits on takes ten seconds or more."""
        if self._knock is None or self._knock.done():
            # Another thread may have closed the channel.
            with suppress(ValueError):
                check: Any = self.channel.unary_unary("/grpc.health.v1.Health/Check")
                self._knock = check.future(b"", _KNOCK_SECONDS, wait_for_ready=True)

    def open(self, method: str, request: Message, headers: Headers) -> Any:
        """Starts a call whose responses may be days apart. It has a `cancel` method."""
        return self._methods[method](request, metadata=headers)

    @abstractmethod
    async def read(self, call: Any, timeout: float | None) -> Any:
        """The next response of an open call, or None at its end. May raise TimeoutError."""

    @abstractmethod
    async def call(
        self, method: str, request: Message, headers: Headers, timeout: float | None
    ) -> list[Any]:
        """Sends one request, and returns all its responses."""

    @abstractmethod
    async def wait(self, blocking: Callable[..., _T], *arguments: Any) -> _T:
        """Runs a function that may block."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None:
        self.closed = True
        self.channel.close()

    def _connect(self, api: Any, options: tuple[tuple[str, int], ...]) -> Any:
        if self._credentials is None:
            return api.insecure_channel(self.address, options)
        return api.secure_channel(self.address, self._credentials, options)


class BlockingTransport(Transport):
    @cached_property
    def _methods(self) -> _Methods:
        return _Methods(self.channel)

    async def read(self, call: Any, timeout: float | None) -> Any:
        if timeout is None:
            return next(call, None)
        due = time.monotonic() + timeout
        timer = threading.Timer(timeout, call.cancel)
        timer.start()
        try:
            return next(call, None)
        except grpc.RpcError:
            if time.monotonic() >= due:
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()

    async def call(
        self, method: str, request: Message, headers: Headers, timeout: float | None
    ) -> list[Any]:
        answer = self._methods[method](request, metadata=headers, timeout=timeout)
        return [answer] if isinstance(answer, Message) else list(answer)

    async def wait(self, blocking: Callable[..., _T], *arguments: Any) -> _T:
        return blocking(*arguments)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncioTransport(Transport):
    """Long streams stay on the blocking channel, waited for in a thread.

    When a server ends a stream during a write, grpc.aio replaces its status with INTERNAL.
    """

    _aio_channel: grpc.aio.Channel | None = None

    @cached_property
    def _methods(self) -> _Methods:
        # The channel belongs to the loop that makes it, which may not run until the first call.
        self._aio_channel = channel = self._connect(grpc.aio, _CHANNEL_OPTIONS[:-1])
        return _Methods(channel)

    async def read(self, call: Any, timeout: float | None) -> Any:
        # Not in a thread: a few idle watches would hold all of the loop's.
        async with asyncio.timeout(timeout):
            response = await call.read()
        return response if isinstance(response, Message) else None

    async def call(
        self, method: str, request: Message, headers: Headers, timeout: float | None
    ) -> list[Any]:
        call = self._methods[method](request, metadata=headers, timeout=timeout)
        if isinstance(call, grpc.aio.UnaryUnaryCall):
            return [await call]
        return [response async for response in call]

    async def wait(self, blocking: Callable[..., _T], *arguments: Any) -> _T:
        return await asyncio.to_thread(blocking, *arguments)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self.closed = True
        if self._aio_channel is not None:
            await self._aio_channel.close(None)
        await super().close()
