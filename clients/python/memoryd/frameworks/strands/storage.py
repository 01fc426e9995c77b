"""Strands' Storage."""

import asyncio
import builtins
import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from strands.storage.search.types import SearchStrategy
from strands.storage.storage import (
    _NAMESPACED,
    StorageSearchResult,
    _normalize_key,
    _normalize_prefix,
)
from strands.types.exceptions import StorageError

from memoryd import DEFAULT_ADDRESS, MemorydError
from memoryd.arguments import at_least_one
from memoryd.frameworks.binding import Binding, Server
from memoryd.frameworks.strands import files
from memoryd.frameworks.strands.memory import searchable

_T = TypeVar("_T")


class MemorydStorage:
    """Bytes by key, for session managers, the context offloader and FileMemoryStore."""

    def __init__(
        self,
        server: Server = DEFAULT_ADDRESS,
        *,
        space: str | None = None,
        max_search_results: int = 25,
        search_strategy: "SearchStrategy[MemorydStorage] | None" = None,
    ) -> None:
        self._limit = at_least_one("max_search_results", max_search_results)
        self._strategy = search_strategy
        self._prefix = ""
        self._namespaced: object = None
        with _as_storage_error():
            self._binding = Binding(server, space, "strands-storage", "none")

    def namespace(self, prefix: str) -> Self:
        """A view of the keys under a path. Strands adds no prefix of its own to such a view."""
        other = copy.copy(self)
        if path := _normalize_prefix(prefix).rstrip("/"):
            other._prefix += f"{path}/"
        other._namespaced = _NAMESPACED
        return other

    async def write(self, key: str, data: bytes) -> None:
        await self._in_thread(files.write, self._whole(key), bytes(data))
        if self._strategy:
            try:
                await self._strategy.index(self, _normalize_key(key), data)
            except Exception as error:
                raise StorageError(f"{key!r} is stored, but was not indexed: {error}") from error

    async def read(self, key: str) -> bytes | None:
        return await self._in_thread(files.read, self._whole(key))

    async def delete(self, key: str) -> None:
        await self._in_thread(files.delete, self._whole(key))

    async def list(self, query: str = "") -> builtins.list[str]:
        """The keys that start with `query`, sorted."""
        keys = await self._in_thread(files.keys, self._prefix + _normalize_prefix(query))
        return [key.removeprefix(self._prefix) for key in keys]

    async def search(self, query: str) -> builtins.list[StorageSearchResult]:
        """The best matches by keyword. Only short texts come with their data."""
        if self._strategy:
            return await self._strategy.search(self, query)
        if not (query := searchable(query)):
            return []
        return [
            StorageSearchResult(key.removeprefix(self._prefix), score, data)
            for key, score, data in await self._in_thread(
                files.search, self._prefix, query, self._limit
            )
        ]

    def clear(self) -> None:
        """Erases every key of this view."""
        with _as_storage_error():
            for key in files.keys(self._binding.client, self._prefix):
                files.delete(self._binding.client, key)

    def close(self) -> None:
        """Closes its namespaces too."""
        self._binding.close()

    def _whole(self, key: str) -> str:
        return self._prefix + _normalize_key(key)

    async def _in_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        with _as_storage_error():
            return await asyncio.to_thread(work, self._binding.client, *arguments)


@contextmanager
def _as_storage_error() -> Iterator[None]:
    try:
        yield
    except MemorydError as error:
        raise StorageError(str(error)) from error
