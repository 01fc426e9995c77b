"""Connections to one SQLite file, behind peewee's interface.

Taking one from peewee's own pool costs as much as reading a search's hits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import peewee

from memoryd_server.stores.lending import Lending


class SqlitePool(Lending, peewee.SqliteDatabase):
    def __init__(self, uri: str, pragmas: dict[str, Any]) -> None:
        super().__init__(uri, pragmas=pragmas, check_same_thread=False, uri=True)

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
