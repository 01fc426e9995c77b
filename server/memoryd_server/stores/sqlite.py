"""The SQLite store: one file, synced before each acknowledgement, and checked as it opens."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import peewee
import pysqlite3

from memoryd.v1 import error_pb2
from memoryd_server import limits, retries
from memoryd_server.errors import Failure, SetupError
from memoryd_server.logs import log
from memoryd_server.settings import Settings
from memoryd_server.stores import sqlite_mark
from memoryd_server.stores.rounds import Rounds
from memoryd_server.stores.sqlite_base import BUSY_MS, PATIENCE_SECONDS, SqliteStore, translate
from memoryd_server.stores.sqlite_checker import Checker, DamagedPages, damaged, mend
from memoryd_server.stores.sqlite_inspection import COMMITS, Inspection
from memoryd_server.stores.sqlite_pool import SqlitePool
from memoryd_server.stores.sqlite_queue import WriterQueue
from memoryd_server.stores.sqlite_rewrite import DRAFT_NAME, make_shrinkable
from memoryd_server.stores.sqlite_sweeper import Sweeper
from memoryd_server.stores.transaction import Transaction

FILE_NAME = "memoryd.sqlite"

# A larger store is served while its pages are being checked.
_LARGEST_CHECKED_FIRST = 64 * limits.MIB
# At a time while it serves, and when it stops.
_SWEEPING_SECONDS, _LAST_SWEEP_SECONDS = 0.1, 5
_PAGE_BYTES = 8192
_PRAGMAS = {
    "busy_timeout": BUSY_MS,
    "journal_mode": "wal",
    # NORMAL can lose commits when the power fails, and so can a plain fsync on macOS.
    "synchronous": "full",
    "fullfsync": "on",
    "secure_delete": "on",
    "cache_size": -16 * limits.KIB,
    "journal_size_limit": 128 * limits.MIB,
}
# How many pages the log may reach. A page that many large batches rewrite, as the id index's are,
# is copied back less often from a longer one.
_LOG_PAGES, _LOG_PAGES_IN_IMPORT = 3072, 8192
_IMPORT_ROWS = 200
_COUNT_COMMIT = (
    f"INSERT INTO memoryd VALUES ('{COMMITS}', 1)"
    " ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
)


class _PooledStore(SqliteStore):
    def __init__(self, path: Path, pragmas: dict[str, Any] = _PRAGMAS) -> None:
        # Without the mode, a file that has gone would be made anew.
        self._pool = SqlitePool(f"{path.absolute().as_uri()}?mode=rw", pragmas)
        super().__init__(self._pool, str(path))

    def connection(self) -> AbstractContextManager[Any]:
        return self._pool.lend()

    def close(self) -> None:
        self._pool.close_idle()


class FileStore(_PooledStore):
    """Nothing writes to the file before it has been inspected, so that damage is left as found."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._log_was_cut = False
        self._scrubs = Rounds(self._scrub)
        self._sweeper = Sweeper(path, self._changing, super().scrub)
        with ExitStack() as stack:
            self._inspection = stack.enter_context(closing(Inspection(path, BUSY_MS)))
            self._queue = stack.enter_context(closing(WriterQueue(path.parent)))
            self._checker = Checker(path, self._inspection)
            is_small = path.stat().st_size <= _LARGEST_CHECKED_FIRST
            self._checker.check_tables()
            self._check_nothing_lost()
            if is_small:
                self._checker.check_pages()
            super().__init__(path)
            with self.connection(), suppress(peewee.DatabaseError):
                # A killed server may have left a commit unsynced, which a retry would hear of.
                self.database.execute_sql("PRAGMA wal_checkpoint(PASSIVE)")
            self.can_shrink = self._inspection.can_shrink()
            self._mark = stack.enter_context(closing(sqlite_mark.Mark(path.parent)))
            stack.pop_all()
        self._checker.serve(is_checked=is_small)

    def translate(self, error: Exception, committing: bool) -> Failure | None:
        failure = translate(error, committing)
        if failure and failure.reason == error_pb2.ERROR_REASON_STORAGE_CORRUPT:
            self._checker.suspect()
        return failure

    def _check_nothing_lost(self) -> None:
        # The mark is read first, as another worker may be writing.
        lost = sqlite_mark.commits(self._path.parent) - self._inspection.commits()
        if lost > 0:
            raise SetupError(
                f"{self._path} lacks its last {lost:,} commits: {_log_of(self._path).name} is "
                "missing or damaged, or the store is an older copy. Put the files back. Or, to "
                f"serve it as it is, delete {sqlite_mark.NAME}."
            )

    def connection(self) -> AbstractContextManager[Any]:
        self._checker.admit()
        return super().connection()

    def begin(self, connection: Any, statement: str, tenant: str) -> Transaction:
        if statement == self.begin_read:
            return super().begin(connection, statement, tenant)
        give_up_at = time.monotonic() + PATIENCE_SECONDS

        def may_wait() -> bool:
            return time.monotonic() < give_up_at and retries.seconds_left() > 0

        self._queue.enter(may_wait)
        try:
            while True:
                try:
                    return super().begin(connection, statement, tenant)
                except pysqlite3.OperationalError as error:
                    if not (error.sqlite_errorname.startswith("SQLITE_BUSY") and may_wait()):
                        raise
        finally:
            self._queue.leave()

    @contextmanager
    def _group(self) -> Iterator[None]:
        count = 0
        with super()._group():
            connection = self.database.connection()
            before = connection.total_changes
            yield
            if rows := connection.total_changes - before:
                pages = _LOG_PAGES if rows < _IMPORT_ROWS else _LOG_PAGES_IN_IMPORT
                connection.execute(f"PRAGMA wal_autocheckpoint = {pages}")
                [(count,)] = connection.execute(_COUNT_COMMIT)
        if count:
            self._mark.set(int(count))

    @contextmanager
    def _changing(self) -> Iterator[Any]:
        with self._writing, self._group():
            connection = self.database.connection()
            yield connection
            connection.execute(_COUNT_COMMIT).fetchall()

    def scrub(self) -> bool:
        self._scrubs.join(None)
        return self._log_was_cut

    def _scrub(self, _: list[None]) -> None:
        """A cut waits for every reader and holds up every writer, so erasures share it."""
        self._log_was_cut = False
        self._sweeper.erased()
        self._log_was_cut = super().scrub()
        if self._log_was_cut:
            self._sweep(self._sweeper.hurry)

    def _purged(self) -> None:
        self._sweeper.erased()

    def compact(self) -> None:
        super().compact()
        self._sweep(partial(self._sweeper.work, _SWEEPING_SECONDS))

    def _sweep(self, work: Callable[[], None]) -> None:
        """Pages are written only once they have been checked. What fails is tried again later."""
        if not (self._checker.is_checking or self._checker.is_damaged):
            try:
                work()
            except (Failure, OSError, pysqlite3.Error) as error:
                log.warning("store was not swept", cause=type(error).__name__)

    def close(self) -> None:
        self._sweep(partial(self._sweeper.finish, _LAST_SWEEP_SECONDS))
        self._checker.close()
        self._inspection.close()
        super().close()
        self._queue.close()
        if not _log_of(self._path).exists():
            self._sweeper.close()
            # The file is whole by itself now, and an operator may put a backup in its place.
            self._mark.set(0)
        self._mark.close()


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _create(path: Path) -> None:
    """The file gets its name only once it has its tables, so an empty one is always damage."""
    for trace in (_log_of(path), path.with_name(sqlite_mark.NAME)):
        if trace.exists():
            raise SetupError(
                f"{path} is missing, yet {trace.name} shows that it was there. Restore it from "
                "a backup, or start with an empty --data folder."
            )
    draft = path.with_name(DRAFT_NAME)
    for left in path.parent.glob(f"{draft.name}*"):
        left.unlink()
    # SQLite gives its other files this one's permissions.
    draft.touch(0o600)
    # It counts only before the first page is written, and would take the write lock later on.
    _PooledStore(
        draft, {"page_size": _PAGE_BYTES, "auto_vacuum": "incremental", **_PRAGMAS}
    ).close()
    if _log_of(draft).exists():
        raise SetupError(f"cannot create {path}. Is the disk full?")
    draft.rename(path)


def open_store(settings: Settings) -> FileStore:
    if settings.store.rstrip(":") != "sqlite":
        raise SetupError("--store sqlite takes no path. Choose its folder with --data.")
    path = settings.data / FILE_NAME
    try:
        if not path.exists():
            _create(path)
        if not path.stat().st_size:
            # SQLite would take it for a new database, and delete its log.
            raise damaged(path, "it is empty")
        try:
            store = FileStore(path)
        except DamagedPages:
            if not mend(path):
                raise
            store = FileStore(path)
        if store.can_shrink:
            return store
        store.close()
        make_shrinkable(path)
        return FileStore(path)
    except OSError as error:
        raise SetupError(f"cannot open {path}: {error.strerror}") from error
    except pysqlite3.Error as error:
        # SQLite reports no room for its shared memory as it does any other fault of a file.
        cause = error if shutil.disk_usage(settings.data).free else "the disk is full"
        raise SetupError(f"cannot open {path}: {cause}") from error
