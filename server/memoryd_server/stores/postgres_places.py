"""Shares out the connections to PostgreSQL, so that no tenant's work or waiting takes them all."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from weakref import WeakValueDictionary

from memoryd_server import pacing, retries
from memoryd_server.errors import Unavailable
from memoryd_server.ports.store import NO_TENANT

_WAIT_SECONDS = 10
_CHECK_SECONDS = 0.1


class Places:
    def __init__(self, size: int) -> None:
        self._free = size
        # For health checks and keys, which are of no tenant.
        self._reserved = min(size // 4, 2)
        self._held: Counter[str] = Counter()
        self._freed = threading.Condition(threading.Lock())
        self._writers: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._waiters = threading.Semaphore(size // 8 or 1)

    @contextmanager
    def taken(self, tenant: str) -> Iterator[None]:
        """The right to one connection. A tenant leaves free half as many as it holds."""

        def is_room() -> bool:
            kept = 0 if tenant == NO_TENANT else self._reserved + self._held[tenant] // 2
            return self._free > kept

        with self._freed:
            if not self._freed.wait_for(is_room, _WAIT_SECONDS):
                raise Unavailable("all connections to the store are busy")
            self._free -= 1
            self._held[tenant] += 1
        try:
            yield
        finally:
            with self._freed:
                self._free += 1
                self._held[tenant] -= 1
                if not self._held[tenant]:
                    del self._held[tenant]
                self._freed.notify_all()

    def writing(self, tenant: str) -> AbstractContextManager[None]:
        """A tenant's writers take turns anyway, so all but one wait here, with no connection."""
        with self._freed:
            return _holding(self._writers.setdefault(tenant, threading.Lock()))

    def waiting(self) -> AbstractContextManager[None]:
        """For those who wait for another server's writer, whatever their tenants."""
        return _holding(self._waiters)


def check_time() -> None:
    if not retries.seconds_left():
        raise Unavailable("the call ended while it waited for another write of the tenant")


@contextmanager
def _holding(lock: "threading.Lock | threading.Semaphore") -> Iterator[None]:
    if not lock.acquire(blocking=False):
        pacing.relax()
        while not lock.acquire(timeout=_CHECK_SECONDS):
            check_time()
    try:
        yield
    finally:
        lock.release()
