"""Reads the points of a live Qdrant collection."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from memoryd_server.errors import SetupError
from memoryd_server.importing.rows import Row, Source, Unreadable

if TYPE_CHECKING:
    from qdrant_client import QdrantClient

_KEY_VARIABLE = "MEMORYD_SOURCE_API_KEY"
_PAGE_POINTS = 256
_TIMEOUT_SECONDS = 60


def is_url(argument: str) -> bool:
    return bool(re.match(r"qdrant(\+(https?|file))?://", argument))


class Collection:
    def __init__(self, url: str) -> None:
        self._url, self._parts = url, urlsplit(url)
        # The URL is repeated in messages and in the rejects file.
        if "@" in self._parts.netloc or self._parts.query:
            raise SetupError(f"A Qdrant URL takes no key or settings. Set {_KEY_VARIABLE}.")
        self._folder, _, self._name = unquote(self._parts.path).rstrip("/").rpartition("/")
        if not self._name:
            raise SetupError("Name a collection, as in qdrant://HOST:PORT/COLLECTION.")
        try:
            with self._connected() as client:
                self.size: int = client.count(self._name).count
        except Unreadable as error:
            raise SetupError(f"{url}: {error}") from None

    def sources(self) -> Iterator[Source]:
        yield Source(self._url, self._rows(), lambda offset: offset)

    def _rows(self) -> Iterator[Row]:
        number, start = 0, None
        with self._connected() as client:
            while True:
                points, start = client.scroll(
                    self._name, limit=_PAGE_POINTS, offset=start, with_vectors=True
                )
                for point in points:
                    number += 1
                    yield Row(number, number, point.model_dump(include={"id", "payload", "vector"}))
                if start is None:
                    return

    @contextmanager
    def _connected(self) -> Iterator["QdrantClient"]:
        try:
            with closing(self._connect()) as client:
                yield client
        # Each of the client's three transports has errors of its own.
        except Exception as error:
            cause = error.details() if hasattr(error, "details") else error
            raise Unreadable(f"the collection cannot be read: {cause}") from None

    def _connect(self) -> "QdrantClient":
        from qdrant_client import QdrantClient

        parts = self._parts
        transport = parts.scheme.partition("+")[2]
        if transport == "file":
            folder = Path(parts.netloc + self._folder)
            # The client would make a new one.
            if not (folder / "meta.json").is_file():
                raise ValueError(f"{folder} is not a folder of qdrant-client's local mode")
            return QdrantClient(path=str(folder))
        if not parts.hostname:
            raise ValueError("the URL names no host")
        return QdrantClient(
            url=f"{transport or 'http'}://{parts.netloc}{self._folder}",
            prefer_grpc=not transport,
            grpc_port=parts.port or 6334,
            api_key=os.environ.get(_KEY_VARIABLE),
            timeout=_TIMEOUT_SECONDS,
            check_compatibility=False,
        )
