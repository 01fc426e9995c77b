"""The blocking client: the asyncio client's operations, on a transport that never suspends."""

import copy
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import grpc

from memoryd.client import DEFAULT_ADDRESS, AsyncClient, Options
from memoryd.filters import FilterLike
from memoryd.transport import BlockingTransport
from memoryd.watches import AsyncWatch, Change

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Operations(AsyncClient):
    _transport_type = BlockingTransport


def _finish(work: Awaitable[_T]) -> _T:
    try:
        next(work.__await__())
    except StopIteration as end:
        result: _T = end.value
        return result
    raise TypeError("Client cannot wait for an async iterator: use AsyncClient")


def _call(
    operation: Callable[Concatenate[AsyncClient, _P], Awaitable[_T]],
) -> Callable[Concatenate["Client", _P], _T]:
    def method(self: "Client", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _finish(operation(self._operations, *args, **kwargs))

    functools.update_wrapper(method, operation)
    return method


def _iterate(
    operation: Callable[Concatenate[AsyncClient, _P], AsyncGenerator[_T, None]],
) -> Callable[Concatenate["Client", _P], Generator[_T, None, None]]:
    def method(self: "Client", /, *args: _P.args, **kwargs: _P.kwargs) -> Generator[_T, Any, None]:
        items = operation(self._operations, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    functools.update_wrapper(method, operation)
    return method


class Watch:
    """Yields each `Change` once and in order. One thread iterates, and any may cancel."""

    def __init__(self, watch: AsyncWatch) -> None:
        self._watch = watch

    @property
    def token(self) -> str:
        """Resumes after the last change that was yielded."""
        return self._watch.token

    def cancel(self) -> None:
        """Ends the iteration, also while it waits."""
        self._watch.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Change:
        try:
            return _finish(anext(self._watch))
        except StopAsyncIteration:
            raise StopIteration from None


class Client:
    """A connection to one space of one tenant. Threads may share it."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        credentials: grpc.ChannelCredentials | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._operations = _Operations(address, credentials=credentials, **options)

    def with_options(self, **options: Unpack[Options]) -> Self:
        """A client with other settings on the same connection. Closing one closes both."""
        other = copy.copy(self)
        other._operations = self._operations.with_options(**options)
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def watch(
        self, filter: FilterLike | None = None, *, token: str = "", with_vectors: bool = False
    ) -> Watch:
        """Follows the space's changes, from `token` or else from the moment that this returns."""
        started = self._operations.watch(filter, token=token, with_vectors=with_vectors)
        return Watch(_finish(started))

    close = _call(AsyncClient.close)
    add = _call(AsyncClient.add)
    update = _call(AsyncClient.update)
    supersede = _call(AsyncClient.supersede)
    revert = _call(AsyncClient.revert)
    forget = _call(AsyncClient.forget)
    recover = _call(AsyncClient.recover)
    commit = _call(AsyncClient.commit)
    upsert = _call(AsyncClient.upsert)
    upsert_batches = _iterate(AsyncClient.upsert_batches)
    get = _call(AsyncClient.get)
    get_many = _call(AsyncClient.get_many)
    list = _iterate(AsyncClient.list)
    list_page = _call(AsyncClient.list_page)
    search = _call(AsyncClient.search)
    search_many = _iterate(AsyncClient.search_many)
    delete = _call(AsyncClient.delete)
    purge = _call(AsyncClient.purge)
    describe = _call(AsyncClient.describe)
    count = _call(AsyncClient.count)
    scopes = _iterate(AsyncClient.scopes)
    tags = _iterate(AsyncClient.tags)
    spaces = _iterate(AsyncClient.spaces)
    create_space = _call(AsyncClient.create_space)
    drop_space = _call(AsyncClient.drop_space)
    verify_index = _call(AsyncClient.verify_index)
    history = _iterate(AsyncClient.history)
    link = _call(AsyncClient.link)
    link_many = _call(AsyncClient.link_many)
    unlink = _call(AsyncClient.unlink)
    unlink_many = _call(AsyncClient.unlink_many)
    edges = _iterate(AsyncClient.edges)
    traverse = _call(AsyncClient.traverse)
    neighbours = _call(AsyncClient.neighbours)
    touch = _call(AsyncClient.touch)
    feedback = _call(AsyncClient.feedback)
    list_feedback = _iterate(AsyncClient.list_feedback)
    policy = _call(AsyncClient.policy)
    set_policy = _call(AsyncClient.set_policy)
    upkeep = _call(AsyncClient.upkeep)
    put_artifact = _call(AsyncClient.put_artifact)
    get_artifact = _call(AsyncClient.get_artifact)
    download_artifact = _call(AsyncClient.download_artifact)
    artifacts = _iterate(AsyncClient.artifacts)
    delete_artifacts = _call(AsyncClient.delete_artifacts)
    save_snapshot = _call(AsyncClient.save_snapshot)
    restore_snapshot = _call(AsyncClient.restore_snapshot)
    tenants = _iterate(AsyncClient.tenants)
    erase_tenant = _call(AsyncClient.erase_tenant)
    status = _call(AsyncClient.status)
