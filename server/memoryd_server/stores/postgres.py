"""The PostgreSQL store, which any number of servers can share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, SetupError, Unavailable
from memoryd_server.ports.store import Writer
from memoryd_server.settings import Settings
from memoryd_server.stores import schema
from memoryd_server.stores.postgres_places import Places, check_time
from memoryd_server.stores.postgres_pool import PostgresPool
from memoryd_server.stores.sql import SqlStore
from memoryd_server.stores.transaction import Transaction

T = TypeVar("T")

# libpq parameters, which the URL may override. A server that vanishes is noticed in half a minute.
_DEFAULTS = {
    "application_name": "memoryd",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    # A standby lags, so its reads would not be fresh.
    "target_session_attrs": "read-write",
}
# Any number that no other program is likely to lock.
_SCHEMA_LOCK = 0x6D656D6F727964
# OperationalError covers lost connections, shutdowns, deadlocks and lack of resources. A failover
# may leave a server read-only.
_PASSING = (
    psycopg.OperationalError,
    psycopg.errors.IdleInTransactionSessionTimeout,
    psycopg.errors.ReadOnlySqlTransaction,
)
# A prepared plan that was made for a small table would go on scanning it once it is large. Some
# statements have no other way, and the cost that this gives them must not set off the compiler.
_BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"

# How long a writer keeps a connection while it waits for its tenant's lock. The few that wait
# again do so by turns.
_FIRST_WAIT_MS, _LATER_WAIT_MS = 20, 250


class _Locked(Exception):
    pass


class PostgresStore(SqlStore):
    begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_BY_INDEX}"
    # Writers of a tenant take turns, so each statement should see all that came before.
    # A database that is set not to sync commits must sync ours. A replica that freezes in
    # mid-write gives up its tenant's lock, whether it was to send or to receive.
    begin_write = (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; {_BY_INDEX};"
        "SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL tcp_user_timeout = '30s';"
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )

    def __init__(self, settings: Settings) -> None:
        parameters = _parameters(settings.store)
        description = f"the PostgreSQL database {parameters['dbname']}"
        self._pool, self._places = PostgresPool(parameters), Places(settings.store_connections)
        try:
            super().__init__(self._pool, description)
        except psycopg.Error as error:
            self.close()
            raise SetupError(f"cannot open {description}: {error.diag.message_primary}") from error

    def connection(self) -> AbstractContextManager[Any]:
        return self._pool.lend()

    @contextmanager
    def transaction(self, begin: str, tenant: str = "") -> Iterator[Transaction]:
        with self._places.taken(tenant), super().transaction(begin, tenant) as view:
            yield view

    def begin(self, connection: Any, statement: str, tenant: str) -> Transaction:
        try:
            return super().begin(connection, statement, tenant)
        except psycopg.errors.LockNotAvailable:
            raise _Locked from None

    def execute(self, text: str, values: Sequence[Any]) -> Any:
        return self._pool.execute_sql(text, values)

    def _open(self, description: str) -> None:
        # Replicas that start together must not all create the tables.
        self.database.execute_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        super()._open(description)

    def translate(self, error: Exception, committing: bool) -> Failure | None:
        cause = getattr(error, "orig", error)
        if isinstance(cause, psycopg.errors.DiskFull):
            return Failure(error_pb2.ERROR_REASON_STORAGE_FULL, "the database's disk is full")
        if isinstance(cause, psycopg.errors.DataCorrupted | psycopg.errors.IndexCorrupted):
            return Failure(error_pb2.ERROR_REASON_STORAGE_CORRUPT, "the database is damaged")
        if isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
            # New connections may reach the primary.
            self._pool.close_idle()
        if isinstance(cause, _PASSING):
            return Unavailable("the store is unavailable", maybe_applied=committing)
        return None

    def write(self, tenant: str, work: Callable[[Writer], T]) -> T:
        with self._places.writing(tenant):
            with suppress(_Locked):
                return self._write(tenant, work, _FIRST_WAIT_MS)
            while True:
                check_time()
                with suppress(_Locked), ExitStack() as waiting:
                    waiting.enter_context(self._places.waiting())
                    return self._write(tenant, work, _LATER_WAIT_MS, waiting.close)

    def _write(
        self,
        tenant: str,
        work: Callable[[Writer], T],
        wait_ms: int,
        on_lock: Callable[[], None] = lambda: None,
    ) -> T:
        """Raises `_Locked`, with nothing done, if another server's write lasts longer."""
        lock = int.from_bytes(schema.Tenant.digest_of(tenant.encode())[:8]) >> 1
        begin = (
            f"{self.begin_write}; SET LOCAL lock_timeout = {wait_ms};"
            f"SELECT pg_advisory_xact_lock({lock}); SET LOCAL lock_timeout TO DEFAULT"
        )
        with self.transaction(begin, tenant) as writer:
            on_lock()
            return work(writer)

    def check_unused(self) -> None:
        with self.read(""):
            (others,) = self.database.execute_sql(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                " AND application_name = current_setting('application_name')"
                " AND pid <> pg_backend_pid()"
            ).fetchone()
        if others:
            raise SetupError(f"another memoryd is using {self.description}. Stop it first.")

    def settle_copy(self) -> None:
        spaces = schema.Space._meta.table_name
        self.database.execute_sql(
            f"SELECT setval(pg_get_serial_sequence('{spaces}', 'number'), max(number))"
            f" FROM {spaces}"
        )

    def scrub(self) -> bool:
        """PostgreSQL reclaims dead rows by vacuum, in its own time."""
        return True

    def close(self) -> None:
        self._pool.close_idle()


def _parameters(url: str) -> dict[str, Any]:
    """No message may repeat any of a URL that is not well formed: it could be the password."""
    try:
        given = conninfo_to_dict(url)
        parts = urlsplit(url)
        # libpq would take what follows a bare "@" or "/" in a password for a host or a database.
        sound = parts.netloc.count("@") <= 1 and "@" not in parts.path + parts.fragment
    except (psycopg.Error, ValueError):
        sound = False
    if not sound:
        raise SetupError(
            "the store's URL is not a valid PostgreSQL URL. Percent-encode any @ / ? # or % in a "
            "name or a password, or give the password in PGPASSWORD."
        )
    if not given.get("dbname"):
        raise SetupError("the store's URL must name a database: postgresql://HOST/DATABASE")
    return {**_DEFAULTS, **given}
