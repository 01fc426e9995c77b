"""Checks a SQLite file as it opens and while it is served, and has damaged indexes rebuilt."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pysqlite3

from memoryd.v1 import error_pb2
from memoryd_server.errors import SetupError, Unavailable
from memoryd_server.logs import log
from memoryd_server.stores import bodies, sqlite_repair
from memoryd_server.stores.sqlite_base import translate
from memoryd_server.stores.sqlite_inspection import Inspection

# Between the checks that a statement's error sets off.
_RECHECK_SECONDS = 60
# It can write the file anew, which no server can while it serves.
_ADVICE = "stop the server and try `memoryd repair`"


class DamagedPages(SetupError):
    """The damage may lie in indexes alone."""


def damaged(path: Path, fault: str, kind: type[SetupError] = SetupError) -> SetupError:
    return kind(
        f"{path} is damaged: {fault}. Restore it from a backup, or start with an empty --data "
        "folder and restore snapshots."
    )


def mend(path: Path) -> bool:
    """Says whether the file's indexes are whole now."""
    with suppress(SetupError):
        if tables := sqlite_repair.rebuild_indexes(path):
            log.warning("damaged indexes were rebuilt", tables=tables)
        return True
    return False


class Checker:
    def __init__(self, path: Path, inspection: Inspection) -> None:
        self.is_damaged = False
        self._path, self._inspection = path, inspection
        self._is_mending = self._is_closed = False
        self._thread: threading.Thread | None = None
        # No statement's error sets off a check before the store is open.
        self._recheck_at = math.inf

    @property
    def is_checking(self) -> bool:
        return bool((thread := self._thread) and thread.is_alive())

    def check_tables(self) -> None:
        if fault := _first(self._inspection.quick_faults()):
            raise damaged(self._path, fault)

    def check_pages(self) -> None:
        if fault := _first(self._inspection.page_faults()):
            raise damaged(self._path, fault, DamagedPages)
        if fault := _first(self._inspection.row_faults()):
            raise damaged(self._path, fault)

    def serve(self, is_checked: bool) -> None:
        self._recheck_at = 0
        if not is_checked:
            self._begin(is_first=True)

    def admit(self) -> None:
        """Before each transaction."""
        if self.is_damaged:
            raise bodies.damaged()
        if self._is_mending:
            raise Unavailable("the store is rebuilding a damaged index")

    def suspect(self) -> None:
        """A statement has met damage."""
        if time.monotonic() > self._recheck_at and not self.is_checking:
            self._recheck_at = time.monotonic() + _RECHECK_SECONDS
            self._begin(is_first=False)

    def _begin(self, is_first: bool) -> None:
        self._thread = threading.Thread(target=self._check, args=[is_first], daemon=True)
        self._thread.start()

    def _check(self, is_first: bool) -> None:
        """Damage that appears after the first check fails only the calls that meet it."""
        try:
            try:
                self.check_pages()
            except DamagedPages:
                self._is_mending = True
                if self._is_closed or not mend(self._path):
                    raise
                self._is_mending = False
                self.check_pages()
            log.info("store checked")
        except pysqlite3.Error as error:
            log.warning("store was not checked", cause=error.sqlite_errorname)
        except SetupError as error:
            if not self._is_closed:
                self.is_damaged = is_first
                log.error("store is damaged", error=str(error), first=_ADVICE)
        finally:
            self._is_mending = False

    def close(self) -> None:
        self._is_closed = True
        while self._thread and self._thread.is_alive():
            self._inspection.interrupt()
            self._thread.join(0.01)


def _first(faults: Iterator[str]) -> str | None:
    try:
        return next(faults, None)
    except (pysqlite3.Error, UnicodeError) as error:
        failure = translate(error, False)
        if failure and failure.reason != error_pb2.ERROR_REASON_STORAGE_CORRUPT:
            raise
        return "it is not a database that SQLite can read"
