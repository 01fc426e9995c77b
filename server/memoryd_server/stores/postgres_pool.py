"""Connections to PostgreSQL, behind peewee's interface.

peewee's own pool connects and pings under one lock, so in an outage each thread would wait out
the timeouts of all before it.
"""

import select
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import peewee
import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper

from memoryd_server.stores.lending import Lending


class PostgresPool(Lending, peewee.PostgresqlDatabase):
    """It opens as many as are asked for at once, so `Places` must bound that."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        super().__init__(parameters["dbname"], prefer_psycopg3=True)
        self._parameters = parameters

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Gives this thread a connection."""
        self._lent.connection = connection = self._take()
        try:
            yield
        finally:
            del self._lent.connection
            if connection.pgconn.transaction_status == TransactionStatus.INERROR:
                with suppress(psycopg.Error):
                    connection.rollback()
            if connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(connection)
            else:
                connection.close()

    def _take(self) -> Any:
        with suppress(IndexError):
            while _hung_up(connection := self._idle.pop()):
                connection.close()
            return connection
        connection = psycopg.connect(**self._parameters, autocommit=True)
        # psycopg would size each integer by its value, and prepare a statement for each mix.
        connection.adapters.register_dumper(int, Int8BinaryDumper)
        return connection

    def execute_sql(self, sql: str, params: Sequence[Any] | None = None) -> Any:
        if not params:
            return self.cursor().execute(sql)
        # psycopg would parse a long statement on every call, and have bytes sent as hex.
        return psycopg.RawCursor(self.connection()).execute(_numbered(sql), params, binary=True)


def _hung_up(connection: psycopg.Connection[Any]) -> bool:
    """A server has nothing to say to an idle connection but that it is closing it."""
    if not hasattr(select, "poll"):
        return bool(select.select([connection], [], [], 0)[0])
    # `select` cannot take a descriptor above 1,023.
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


@lru_cache(1024)
def _numbered(sql: str) -> bytes:
    return (sql % tuple(f"${n + 1}" for n in range(sql.count("%s")))).encode()
