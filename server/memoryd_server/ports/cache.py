"""The Cache port: bytes by key, kept for a while."""

from typing import Protocol


class Cache(Protocol):
    """Called from many threads at once. It may lose any entry, and never raises or waits long."""

    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes) -> None: ...

    def close(self) -> None: ...
