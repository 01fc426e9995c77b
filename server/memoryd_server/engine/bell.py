"""Wakes those who wait for a tenant's next write."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Bell:
    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._listeners: dict[str, frozenset[threading.Event]] = {}

    @contextmanager
    def listening(self, tenant: str) -> Iterator[threading.Event]:
        rung = threading.Event()
        with self._lock:
            self._listeners[tenant] = self._listeners.get(tenant, frozenset()) | {rung}
        try:
            yield rung
        finally:
            with self._lock:
                self._listeners[tenant] -= {rung}
                if not self._listeners[tenant]:
                    del self._listeners[tenant]

    def ring(self, tenant: str) -> None:
        for listener in self._listeners.get(tenant, ()):
            listener.set()

    def close(self) -> None:
        """Ends all waiting, which would otherwise hold up a server's drain."""
        self.closed = True
        for tenant in list(self._listeners):
            self.ring(tenant)
