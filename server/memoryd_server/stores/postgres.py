"""The PostgreSQL store, which any number of servers can share."""

from collections.abc import Callable
from typing import TypeVar

import psycopg
from playhouse.pool import MaxConnectionsExceeded, PooledPostgresqlDatabase
from psycopg.conninfo import conninfo_to_dict

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, SetupError, Unavailable
from memoryd_server.ports.store import Writer
from memoryd_server.settings import Settings
from memoryd_server.stores.sql import SqlStore

T = TypeVar("T")

_POOL_WAIT_SECONDS = 10
# libpq parameters, which the URL may override. A server that vanishes is noticed in half a minute.
_DEFAULTS = {
    "application_name": "memoryd",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
# Any number that no other program is likely to lock.
_SCHEMA_LOCK = 0x6D656D6F727964
# OperationalError covers lost connections, shutdowns, deadlocks and lack of resources. A standby
# is read-only until a failover has promoted it.
_PASSING = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
    MaxConnectionsExceeded,
)


class PostgresStore(SqlStore):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # Writers of a tenant take turns, so each statement should see all that came before.
    # A database that is set not to sync commits must sync ours. A replica that freezes in
    # mid-write gives up its tenant's lock.
    begin_write = (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        "SET LOCAL idle_in_transaction_session_timeout = '30s';"
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )

    def __init__(self, settings: Settings) -> None:
        try:
            given = conninfo_to_dict(settings.store)
        except psycopg.Error:
            # The driver's message would repeat the URL, with its password.
            raise SetupError("--store is not a valid PostgreSQL URL") from None
        name = given.pop("dbname", None)
        if not name:
            raise SetupError("--store must name a database: postgresql://HOST/DATABASE")
        self._pool = PooledPostgresqlDatabase(
            str(name),
            max_connections=settings.store_connections,
            timeout=_POOL_WAIT_SECONDS,
            prefer_psycopg3=True,
            **{**_DEFAULTS, **given},
        )
        super().__init__(self._pool, f"the PostgreSQL database {name}")

    def _open(self, description: str) -> str:
        # Replicas that start together must not all create the tables.
        self.database.execute_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        return super()._open(description)

    def translate(self, error: Exception, committing: bool) -> Failure | None:
        cause = getattr(error, "orig", error)
        if isinstance(cause, psycopg.errors.DiskFull):
            return Failure(error_pb2.ERROR_REASON_STORAGE_FULL, "the database's disk is full")
        if isinstance(cause, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
            return Failure(error_pb2.ERROR_REASON_STORAGE_CORRUPT, "the database is damaged")
        if isinstance(cause, _PASSING):
            return Unavailable("the store is unavailable", maybe_applied=committing)
        return None

    def write(self, tenant: str, work: Callable[[Writer], T]) -> T:
        with self.transaction(self.begin_write, tenant) as writer:
            writer.lock()
            return work(writer)

    def scrub(self) -> bool:
        """PostgreSQL reclaims dead rows by vacuum, in its own time."""
        return True

    def close(self) -> None:
        self._pool.close_all()
