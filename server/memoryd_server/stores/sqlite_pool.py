"""Connections to one SQLite file, behind peewee's interface.

Taking one from peewee's own pool costs as much as reading a search's hits.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import peewee


class SqlitePool(peewee.SqliteDatabase):
    def __init__(self, uri: str, pragmas: dict[str, Any]) -> None:
        super().__init__(uri, pragmas=pragmas, check_same_thread=False, uri=True)
        self._idle: list[Any] = []
        self._lent = threading.local()

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Gives this thread the one that was last in use, whose cache is the warmest."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()  # type: ignore[attr-defined]
        self._lent.connection = connection
        try:
            yield
        finally:
            del self._lent.connection
            self._idle.append(connection)

    def connection(self) -> Any:
        return self._lent.connection

    def cursor(self, named_cursor: Any = None) -> Any:
        return self.connection().cursor()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
