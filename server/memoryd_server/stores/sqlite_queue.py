"""Makes the processes that write to one SQLite file take turns.

SQLite has a waiting writer sleep and look again, so one that commits back to back can keep it out
for ever. Here a writer holds a second lock while it waits, which the other needs to begin again.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.001


class WriterQueue:
    """The lock is on the folder. Where a file system has no such locks, SQLite's own must do."""

    def __init__(self, folder: Path) -> None:
        self._folder = None if sys.platform == "win32" else os.open(folder, os.O_RDONLY)

    def enter(self, may_wait: Callable[[], bool]) -> None:
        while self._folder is not None:
            try:
                fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if may_wait():
                    time.sleep(_POLL_SECONDS)
                    continue
            except OSError:
                pass
            return

    def leave(self) -> None:
        if self._folder is not None:
            with suppress(OSError):
                fcntl.flock(self._folder, fcntl.LOCK_UN)

    def close(self) -> None:
        if self._folder is not None:
            os.close(self._folder)
            self._folder = None
