"""Clears a SQLite file of what erasures leave, in short steps: free pages, and scraps of rows."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import pysqlite3

from memoryd_server import limits, pacing
from memoryd_server.stores.sqlite_pages import Pages

# A page that changes its place during a pass may slip by it.
_PASSES = 2
_REST_SECONDS = 5
# Up to this size the first pass is made before an erasure is answered.
_LARGEST_AT_ONCE = 8 * limits.MIB
# That gets this share of the time, which it may use up in advance.
_SHARE_AT_ONCE = 0.01
_BURST_SECONDS = 0.5
_PAGES_READ_AT_ONCE = 128
_PAGES_BLANKED_AT_ONCE = 1024
_PAGES_FREED_AT_ONCE = 512
# Free pages that are kept for new rows: so many, and this share of the file.
_SPARE_PAGES, _SPARE_SHARE = 128, 1 / 16
_READERS_SECONDS = 0.1
_INCREMENTAL = 2


class Sweeper:
    def __init__(
        self,
        path: Path,
        writing: Callable[[], AbstractContextManager[Any]],
        cut_log: Callable[[], bool],
    ) -> None:
        """`writing` gives a connection in a transaction that is sure to commit a change."""
        self._path = path
        self._writing = writing
        self._cut_log = cut_log
        self._pages: Pages | None = None
        self._lock = threading.Lock()
        self._passes_due = 0
        # Each step says whether it got on, or must wait for a long read.
        self._steps: Iterator[bool] | None = None
        self._begin_at = self._rested_at = 0.0

    def erased(self) -> None:
        self._passes_due = _PASSES

    def hurry(self) -> None:
        """Makes a pass now, if the store is small and that has not taken much time lately."""
        started = time.monotonic()
        rested = started > self._rested_at - _BURST_SECONDS / _SHARE_AT_ONCE
        if rested and self._path.stat().st_size <= _LARGEST_AT_ONCE:
            self.finish(_BURST_SECONDS)
            spent = time.monotonic() - started
            self._rested_at = max(self._rested_at, started) + spent / _SHARE_AT_ONCE

    def finish(self, seconds: float) -> None:
        """Makes a whole pass now, if one is due and there is time."""
        with self._lock:
            if self._passes_due or self._steps:
                self._steps = self._pass()
                self._go_on(seconds)

    def work(self, seconds: float) -> None:
        with self._lock:
            if not self._steps and time.monotonic() > self._begin_at:
                self._begin_at = time.monotonic() + _REST_SECONDS
                self._steps = self._round()
            self._go_on(seconds)

    def _go_on(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        steps, self._steps = self._steps, None
        try:
            for got_on in steps or ():
                if not got_on or time.monotonic() > until:
                    self._steps = steps
                    return
                pacing.give_way()
        except BaseException:
            self._passes_due = _PASSES
            raise

    def _round(self) -> Iterator[bool]:
        """Giving pages back moves others with their scraps, so a pass must follow it."""
        for _ in range(0, self._surplus(), _PAGES_FREED_AT_ONCE):
            self._passes_due = _PASSES
            with self._writing() as connection:
                connection.execute(f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})").fetchall()
            yield True
        if self._passes_due:
            yield from self._pass()

    def _connect(self) -> AbstractContextManager[Any]:
        uri = f"{self._path.absolute().as_uri()}?mode=rw"
        connection = pysqlite3.connect(uri, uri=True)
        connection.executescript("PRAGMA synchronous = full; PRAGMA checkpoint_fullfsync = on")
        return closing(connection)

    def _surplus(self) -> int:
        with self._connect() as connection:
            [(mode, free, pages)] = connection.execute(
                "SELECT * FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count"
            )
        return (
            int(free) if mode == _INCREMENTAL and free > _SPARE_PAGES + _SPARE_SHARE * pages else 0
        )

    def _pass(self) -> Iterator[bool]:
        self._passes_due = max(self._passes_due - 1, 0)
        while not self._cut_log():
            yield False
        pages = self._pages = self._pages or Pages(self._path)
        found: list[int] = []
        # The first page holds only the schema.
        number, blanked = 2, False
        while number <= pages.count():
            found += pages.with_scraps(number, _PAGES_READ_AT_ONCE)
            number += _PAGES_READ_AT_ONCE
            yield True
            if found and (len(found) >= _PAGES_BLANKED_AT_ONCE or number > pages.count()):
                while not self._blank(pages, found):
                    yield False
                found, blanked = [], True
        if blanked:
            pages.sync()
            # It may hold earlier images of those pages.
            while not self._cut_log():
                yield False

    def _blank(self, pages: Pages, numbers: list[int]) -> bool:
        with self._connect() as other:
            _checkpoint(other)
            with self._writing() as connection:
                give_up_at = time.monotonic() + _READERS_SECONDS
                while not _checkpoint(other):
                    if time.monotonic() > give_up_at:
                        return False
                    time.sleep(0.002)
                pages.blank(numbers)
                # A cached page would bring its scraps back. The commit empties all other caches.
                connection.execute("PRAGMA shrink_memory")
        return True

    def close(self) -> None:
        """Only once the process has no connection to the file left."""
        if pages := self._pages:
            self._pages = None
            pages.close()


def _checkpoint(connection: Any) -> bool:
    """Says whether the file now holds all that the log does."""
    [(busy, logged, copied)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
    return not busy and logged == copied
