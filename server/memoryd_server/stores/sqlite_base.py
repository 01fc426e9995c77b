"""SQLite, in a file or in memory: its errors, its shared commits and its purges."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import peewee
import pysqlite3

from memoryd.v1 import error_pb2
from memoryd_server import pacing, retries
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.ports.store import Writer
from memoryd_server.stores import bodies, sqlite_purges
from memoryd_server.stores.rounds import Rounds
from memoryd_server.stores.sql import SqlStore
from memoryd_server.stores.sqlite_purges import PurgingTransaction
from memoryd_server.stores.statements import Compiler
from memoryd_server.stores.transaction import Transaction

T = TypeVar("T")

BUSY_MS = 5000
# How long a writer waits for another process's commit, unless its call ends first.
PATIENCE_SECONDS = 300
_SCRUB_WAIT_MS = 100

# At a time, for a purge that no call waits for.
_PURGING_SECONDS = 1
# Primary result codes, from sqlite.org/rescode.html.
_BUSY, _LOCKED, _READONLY, _IOERR, _CORRUPT, _FULL, _CANTOPEN, _NOTADB = 5, 6, 8, 10, 11, 13, 14, 26
# The log's index could not grow.
_IOERR_SHMSIZE = 4874

# The driver otherwise looks for adaptation methods on each such value, which takes longer than
# storing it.
pysqlite3.register_adapter(bytes, bytes)
pysqlite3.register_adapter(type(None), dict[None, None]().get)


def translate(error: Exception, committing: bool) -> Failure | None:
    cause = getattr(error, "orig", error)
    if not isinstance(cause, pysqlite3.Error):
        return None
    extended = getattr(cause, "sqlite_errorcode", 0)
    code = extended & 0xFF
    if code == _FULL or extended == _IOERR_SHMSIZE:
        return Failure(error_pb2.ERROR_REASON_STORAGE_FULL, "the server's disk is full")
    if code in (_CORRUPT, _NOTADB):
        return bodies.damaged()
    if code in (_BUSY, _LOCKED):
        return Unavailable("the store is busy")
    if code in (_READONLY, _IOERR, _CANTOPEN):
        return Unavailable("the store cannot use its files", maybe_applied=committing)
    return None


class _Job(NamedTuple):
    tenant: str
    work: Callable[[Writer], Any]
    outcome: Future[Any]
    is_short: bool


class _Purging(Exception):
    """The job must wait for the rest of its tenant's purge."""


class SqliteStore(SqlStore):
    local = True
    begin_read = "BEGIN"
    # A deferred transaction that starts to write fails at once, whatever the busy timeout.
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, database: peewee.SqliteDatabase, description: str) -> None:
        self._commits = Rounds(self._commit)
        self._writing = threading.Lock()
        self._hiding = Compiler(
            database, lambda text, values: self.execute(sqlite_purges.hiding(text), values)
        )
        # The tenants that this process has seen with an unfinished purge.
        self._purging: set[str] = set()
        super().__init__(database, description)
        with self.read(""):
            missing = sqlite_purges.TABLES.keys() - database.get_tables()
        for name in missing:
            with self.transaction(self.begin_write):
                self.execute(f"CREATE TABLE IF NOT EXISTS {name} {sqlite_purges.TABLES[name]}", ())

    def begin(self, connection: Any, statement: str, tenant: str) -> Transaction:
        connection.execute(statement)
        return Transaction(self._hiding if statement == self.begin_read else self.compiler, tenant)

    def translate(self, error: Exception, committing: bool) -> Failure | None:
        return translate(error, committing)

    def write(self, tenant: str, work: Callable[[Writer], T]) -> T:
        """All waiting work is committed together, so that one sync serves many."""
        result = self._after_purge(tenant, work)
        if tenant in self._purging:
            # The write is durable, and `compact` will finish what this does not.
            with suppress(Failure):
                self._after_purge(tenant, lambda _: None)
        return result

    def _after_purge(self, tenant: str, work: Callable[[Writer], T]) -> T:
        while True:
            with suppress(_Purging):
                return self._in_round(tenant, work)
            if not retries.seconds_left():
                raise Unavailable("the tenant's purge is not finished")

    def _in_round(self, tenant: str, work: Callable[[Writer], T]) -> T:
        outcome: Future[T] = Future()
        self._commits.join(_Job(tenant, work, outcome, pacing.hurrying()))
        return outcome.result()

    def finish_purges(self, seconds: float = math.inf) -> None:
        until = time.monotonic() + seconds
        with self.read(""):
            tenants = [name.decode() for (name,) in self.execute("SELECT tenant FROM purges", ())]
        while tenants and time.monotonic() < until:
            with suppress(_Purging):
                self._in_round(tenants[-1], lambda _: None)
                tenants.pop()

    def compact(self) -> None:
        self.finish_purges(_PURGING_SECONDS)

    def _purged(self) -> None:
        """Called once the last rows of a purge are erased."""

    def _group(self) -> AbstractContextManager[Any]:
        return self.transaction(self.begin_write)

    def _commit(self, jobs: list[_Job]) -> None:
        results: list[tuple[Future[Any], Any]] = []
        # However many jobs wait for purges, a round gives them one turn.
        waiting: list[Future[Any]] = []
        ended = False
        try:
            with pacing.holding(self._writing), self._group():
                for tenant, work, outcome, is_short in jobs:
                    # All writers wait for this thread, so only long work may make it give way.
                    (pacing.hurry if is_short else pacing.relax)()
                    with self._alone(tenant, outcome, len(jobs) > 1) as writer:
                        if (number := writer.unfinished_purge()) is None:
                            self._purging.discard(tenant)
                            results.append((outcome, work(writer)))
                            if writer.left_rows:
                                self._purging.add(tenant)
                        else:
                            if not waiting:
                                pacing.relax()
                                ended = writer.go_on_purging(number)
                            waiting.append(outcome)
        except BaseException as error:
            for job in jobs:
                if not job.outcome.done():
                    job.outcome.set_exception(error)
        else:
            if ended:
                self._purged()
            for outcome, result in results:
                outcome.set_result(result)
            for outcome in waiting:
                outcome.set_exception(_Purging())
        finally:
            pacing.relax()

    @contextmanager
    def _alone(
        self, tenant: str, outcome: Future[Any], shared: bool
    ) -> Iterator[PurgingTransaction]:
        """Keeps one job's failure from the others in its transaction."""
        writer = PurgingTransaction(self.compiler, self._hiding, tenant, self.database.connection())
        if shared:
            self.database.execute_sql("SAVEPOINT job")
        try:
            yield writer
        except Exception as error:
            if not shared or self.translate(error, False):
                raise
            writer.finish()
            self.database.execute_sql("ROLLBACK TO job")
            outcome.set_exception(error)
        finally:
            writer.finish()
        if shared:
            self.database.execute_sql("RELEASE job")

    def scrub(self) -> bool:
        """secure_delete blanks a page, but the log keeps its older images until it is cut."""
        with self._writing, self.connection():
            self.database.execute_sql(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}")
            try:
                busy, _, _ = self.database.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            except peewee.DatabaseError:
                return False
            finally:
                self.database.execute_sql(f"PRAGMA busy_timeout = {BUSY_MS}")
        return not busy
