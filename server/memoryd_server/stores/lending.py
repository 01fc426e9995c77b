"""What the pools share: peewee uses the connection that is lent to the thread."""

import threading
from contextlib import suppress
from typing import Any


class Lending:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._idle: list[Any] = []
        self._lent = threading.local()

    def connection(self) -> Any:
        return self._lent.connection

    def cursor(self, named_cursor: Any = None) -> Any:
        return self.connection().cursor()

    def close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
