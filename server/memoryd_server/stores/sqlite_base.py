"""SQLite, in a file or in memory: its errors, its shared commits and its erasing."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import peewee
import pysqlite3

from memoryd.v1 import error_pb2
from memoryd_server import limits, pacing
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.ports.store import Writer
from memoryd_server.stores import bodies
from memoryd_server.stores.rounds import Rounds
from memoryd_server.stores.sql import SqlStore
from memoryd_server.stores.transaction import Transaction

T = TypeVar("T")

BUSY_MS = 5000

_SCRUB_WAIT_MS = 100
# Compacting holds up writers, and takes as much RAM as the store has data.
_LARGEST_COMPACTED = 128 * limits.MIB
# Up to this size it is done before an erasure is answered.
_LARGEST_COMPACTED_AT_ONCE = 8 * limits.MIB
# It gets this share of the time, which it may use up in advance.
_COMPACTING_SHARE = 0.01
_BURST_SECONDS = 0.5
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


class SqliteStore(SqlStore):
    local = True
    begin_read = "BEGIN"
    # A deferred transaction that starts to write fails at once, whatever the busy timeout.
    begin_write = "BEGIN IMMEDIATE"

    def __init__(self, database: peewee.SqliteDatabase, description: str) -> None:
        self._commits, self._scrubs = Rounds(self._commit), Rounds(self._scrub)
        self._writing = threading.Lock()
        self._has_scraps = self._log_was_cut = False
        self._rested_at = 0.0
        super().__init__(database, description)

    def translate(self, error: Exception, committing: bool) -> Failure | None:
        return translate(error, committing)

    def write(self, tenant: str, work: Callable[[Writer], T]) -> T:
        """All waiting work is committed together, so that one sync serves many."""
        outcome: Future[T] = Future()
        self._commits.join(_Job(tenant, work, outcome, pacing.hurrying()))
        return outcome.result()

    def _group(self) -> AbstractContextManager[Any]:
        return self.transaction(self.begin_write)

    def _commit(self, jobs: list[_Job]) -> None:
        results = []
        try:
            with pacing.holding(self._writing), self._group():
                for tenant, work, outcome, is_short in jobs:
                    # All writers wait for this thread, so only long work may make it give way.
                    (pacing.hurry if is_short else pacing.relax)()
                    with self._alone(tenant, outcome, len(jobs) > 1) as writer:
                        results.append((outcome, work(writer)))
        except BaseException as error:
            for job in jobs:
                if not job.outcome.done():
                    job.outcome.set_exception(error)
        else:
            for outcome, result in results:
                outcome.set_result(result)
        finally:
            pacing.relax()

    @contextmanager
    def _alone(self, tenant: str, outcome: Future[Any], shared: bool) -> Iterator[Transaction]:
        """Keeps one job's failure from the others in its transaction."""
        writer = Transaction(self.compiler, tenant)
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
        self._scrubs.join(None)
        return self._log_was_cut

    def _scrub(self, _: list[None]) -> None:
        """A cut waits for every reader and holds up every writer, so erasures share it."""
        self._has_scraps, self._log_was_cut = True, False
        self._compact(_LARGEST_COMPACTED_AT_ONCE)
        self._log_was_cut = self._cut_log()

    def compact(self) -> None:
        if self._compact(_LARGEST_COMPACTED):
            self._has_scraps |= not self._cut_log()

    def _compact(self, largest: int) -> bool:
        """When SQLite moves a row between pages, it may leave a scrap of it in unused space, which
        secure_delete never finds. Only writing the file anew clears that."""
        started = time.monotonic()
        if not self._has_scraps or started < self._rested_at - _BURST_SECONDS / _COMPACTING_SHARE:
            return False
        with self._writing, self.connection(), suppress(peewee.DatabaseError):
            [(size,)] = self.database.execute_sql(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchall()
            if size <= largest:
                try:
                    self.database.execute_sql("VACUUM")
                finally:
                    spent = time.monotonic() - started
                    self._rested_at = max(self._rested_at, started) + spent / _COMPACTING_SHARE
                self._has_scraps = False
        return not self._has_scraps

    def _cut_log(self) -> bool:
        with self._writing, self.connection():
            self.database.execute_sql(f"PRAGMA busy_timeout = {_SCRUB_WAIT_MS}")
            try:
                busy, _, _ = self.database.execute_sql("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            except peewee.DatabaseError:
                return False
            finally:
                self.database.execute_sql(f"PRAGMA busy_timeout = {BUSY_MS}")
        return not busy
