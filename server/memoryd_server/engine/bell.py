"""Tells whoever listens that a tenant has written through this server."""

from collections.abc import Callable


class Bell:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str], None]] = []

    def ring(self, tenant: str) -> None:
        for listener in self.listeners:
            listener(tenant)
