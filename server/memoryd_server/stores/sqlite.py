"""The SQLite store: one file, synced before each acknowledgement, and checked as it opens."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import peewee
import pysqlite3

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.errors import Failure, SetupError
from memoryd_server.logs import log
from memoryd_server.settings import Settings
from memoryd_server.stores import bodies, sqlite_mark
from memoryd_server.stores.sqlite_base import BUSY_MS, SqliteStore, translate
from memoryd_server.stores.sqlite_inspection import COMMITS, Inspection
from memoryd_server.stores.sqlite_pool import SqlitePool

FILE_NAME = "memoryd.sqlite"

# A larger store is served while its pages are being checked.
_LARGEST_CHECKED_FIRST = 64 * limits.MIB
_PRAGMAS = {
    "busy_timeout": BUSY_MS,
    "page_size": 8192,
    "journal_mode": "wal",
    # NORMAL can lose commits when the power fails, and so can a plain fsync on macOS.
    "synchronous": "full",
    "fullfsync": "on",
    "secure_delete": "on",
    "cache_size": -16 * limits.KIB,
    # A page that many batches rewrite, as the id index's are, is then copied back less often.
    "wal_autocheckpoint": 8192,
    "journal_size_limit": 128 * limits.MIB,
}
_COUNT_COMMIT = (
    f"INSERT INTO memoryd VALUES ('{COMMITS}', 1)"
    " ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
)


class _PooledStore(SqliteStore):
    def __init__(self, path: Path) -> None:
        # Without the mode, a file that has gone would be made anew.
        self._pool = SqlitePool(f"{path.absolute().as_uri()}?mode=rw", _PRAGMAS)
        super().__init__(self._pool, str(path))

    def connection(self) -> AbstractContextManager[Any]:
        return self._pool.lend()

    def close(self) -> None:
        self._rested_at = 0
        with suppress(Failure):
            self.compact()
        self._pool.close_idle()


class FileStore(_PooledStore):
    """Nothing writes to the file before it has been inspected, so that damage is left as found."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_damaged = False
        self._checker: threading.Thread | None = None
        with ExitStack() as stack:
            self._inspection = stack.enter_context(closing(Inspection(path, BUSY_MS)))
            is_large = path.stat().st_size > _LARGEST_CHECKED_FIRST
            self._refuse(self._inspection.quick_faults())
            self._check_nothing_lost()
            if not is_large:
                self._refuse(self._inspection.deep_faults())
            super().__init__(path)
            with self.connection(), suppress(peewee.DatabaseError):
                # A killed server may have left a commit unsynced, which a retry would hear of.
                self.database.execute_sql("PRAGMA wal_checkpoint(PASSIVE)")
            self._mark = stack.enter_context(closing(sqlite_mark.Mark(path.parent)))
            stack.pop_all()
        if is_large:
            self._checker = threading.Thread(target=self._check_pages, daemon=True)
            self._checker.start()

    def _first(self, faults: Iterator[str]) -> str | None:
        try:
            return next(faults, None)
        except (pysqlite3.Error, UnicodeError) as error:
            failure = translate(error, False)
            if failure and failure.reason != error_pb2.ERROR_REASON_STORAGE_CORRUPT:
                raise
            return "it is not a database that SQLite can read"

    def _refuse(self, faults: Iterator[str]) -> None:
        if fault := self._first(faults):
            raise _damaged(self._path, fault)

    def _check_nothing_lost(self) -> None:
        # The mark is read first, as another worker may be writing.
        lost = sqlite_mark.commits(self._path.parent) - self._inspection.commits()
        if lost > 0:
            raise SetupError(
                f"{self._path} lacks its last {lost:,} commits: {_log_of(self._path).name} is "
                "missing or damaged, or the store is an older copy. Put the files back. Or, to "
                f"serve it as it is, delete {sqlite_mark.NAME}."
            )

    def _check_pages(self) -> None:
        try:
            fault = self._first(self._inspection.deep_faults())
        except pysqlite3.Error as error:
            log.warning("store was not checked", cause=error.sqlite_errorname)
            return
        if self._checker is None:
            return
        self._is_damaged = bool(fault)
        if fault:
            log.error("store is damaged", error=str(_damaged(self._path, fault)))
        else:
            log.info("store checked")

    def connection(self) -> AbstractContextManager[Any]:
        if self._is_damaged:
            raise bodies.damaged()
        return super().connection()

    @contextmanager
    def _group(self) -> Iterator[None]:
        count = 0
        with super()._group():
            connection = self.database.connection()
            before = connection.total_changes
            yield
            if connection.total_changes != before:
                [(count,)] = connection.execute(_COUNT_COMMIT)
        if count:
            self._mark.set(int(count))

    def close(self) -> None:
        checker, self._checker = self._checker, None
        while checker and checker.is_alive():
            self._inspection.interrupt()
            checker.join(0.01)
        self._inspection.close()
        super().close()
        if not _log_of(self._path).exists():
            # The file is whole by itself now, and an operator may put a backup in its place.
            self._mark.set(0)
        self._mark.close()


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _damaged(path: Path, fault: str) -> SetupError:
    return SetupError(
        f"{path} is damaged: {fault}. Restore it from a backup, or start with an empty --data "
        "folder and restore snapshots."
    )


def _create(path: Path) -> None:
    """The file gets its name only once it has its tables, so an empty one is always damage."""
    for trace in (_log_of(path), path.with_name(sqlite_mark.NAME)):
        if trace.exists():
            raise SetupError(
                f"{path} is missing, yet {trace.name} shows that it was there. Restore it from "
                "a backup, or start with an empty --data folder."
            )
    draft = path.with_name("memoryd.new")
    for left in path.parent.glob(f"{draft.name}*"):
        left.unlink()
    # SQLite gives its other files this one's permissions.
    draft.touch(0o600)
    _PooledStore(draft).close()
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
            raise _damaged(path, "it is empty")
        return FileStore(path)
    except OSError as error:
        raise SetupError(f"cannot open {path}: {error.strerror}") from error
    except pysqlite3.Error as error:
        # SQLite reports no room for its shared memory as it does any other fault of a file.
        cause = error if shutil.disk_usage(settings.data).free else "the disk is full"
        raise SetupError(f"cannot open {path}: {cause}") from error
