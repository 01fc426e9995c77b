"""The in-memory store, for tests. It is gone when its process ends."""

import threading
from contextlib import AbstractContextManager
from typing import Any

import peewee

from memoryd_server.errors import SetupError
from memoryd_server.settings import Settings
from memoryd_server.stores.sqlite_base import SqliteStore


class MemoryStore(SqliteStore):
    """Each connection to `:memory:` is a database of its own, so threads take turns with one."""

    def __init__(self, settings: Settings) -> None:
        if settings.workers > 1:
            raise SetupError("--workers cannot share the in-memory store")
        self._turn = threading.Lock()
        database = peewee.SqliteDatabase(":memory:", thread_safe=False, check_same_thread=False)
        super().__init__(database, "the in-memory store")

    def connection(self) -> AbstractContextManager[Any]:
        return self._turn

    def check_unused(self) -> None:
        raise SetupError("the in-memory store lives only in its server. Use snapshots instead.")

    def scrub(self) -> bool:
        return True

    def close(self) -> None:
        self.database.close()
