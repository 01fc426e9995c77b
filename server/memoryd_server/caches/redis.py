"""The cache in Redis, which replicas share."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from memoryd_server.errors import SetupError
from memoryd_server.logs import log
from memoryd_server.settings import Settings

_PREFIX = b"memoryd:"
# The URL's socket_timeout and socket_connect_timeout replace it.
_TIMEOUT_SECONDS = 0.1
_PAUSE_SECONDS = 5.0


class RedisCache:
    """After a fault Redis is left alone for a while, and then one call tries it for all."""

    def __init__(self, settings: Settings) -> None:
        try:
            self._redis = Redis.from_url(
                settings.cache,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            # Settings that a connection does not take would otherwise pass for an outage.
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)
        except (ValueError, TypeError):
            # The error's text may quote a password.
            raise SetupError("--cache must be a Redis URL, such as redis://HOST:6379/0") from None
        self._ttl_ms = math.ceil(settings.cache_ttl * 1000)
        self._paused_until: float | None = None
        self._lock = threading.Lock()

    def get(self, key: bytes) -> bytes | None:
        value = self._ask(lambda: self._redis.get(_PREFIX + key.hex().encode()))
        return value if isinstance(value, bytes) else None

    def put(self, key: bytes, value: bytes) -> None:
        self._ask(lambda: self._redis.set(_PREFIX + key.hex().encode(), value, px=self._ttl_ms))

    def close(self) -> None:
        self._redis.close()

    def _ask(self, command: Callable[[], Any]) -> Any:
        with self._lock:
            if paused_until := self._paused_until:
                if time.monotonic() < paused_until:
                    return None
                self._pause()
        try:
            answer = command()
        except Exception as error:
            # What is not Redis at that address can make the client raise nearly anything.
            if not self._paused_until:
                log.warning("cache is unavailable", error=str(error))
            self._pause()
            return None
        if paused_until:
            self._paused_until = None
            log.info("cache is back")
        return answer

    def _pause(self) -> None:
        self._paused_until = time.monotonic() + _PAUSE_SECONDS
