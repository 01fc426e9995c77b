"""The cache in the server's own memory."""

import threading

from cachetools import TTLCache

from memoryd_server import limits
from memoryd_server.settings import Settings

# The key, and the links that order an entry by use and by age.
_ENTRY_BYTES = 400


def _size(value: bytes) -> int:
    return len(value) + _ENTRY_BYTES


class MemoryCache:
    def __init__(self, settings: Settings) -> None:
        self._entries: TTLCache[bytes, bytes] = TTLCache(
            settings.cache_mib * limits.MIB, settings.cache_ttl, getsizeof=_size
        )
        self._lock = threading.Lock()

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            try:
                return self._entries[key]
            except KeyError:
                return None

    def put(self, key: bytes, value: bytes) -> None:
        if _size(value) <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = value

    def close(self) -> None:
        pass
