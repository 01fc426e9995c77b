"""Where the index's files are: `index/SLOT/SPACE/` under the data folder, all private.

Servers that share a data folder each lock a slot. Nothing is made until a space needs a file.
"""

import shutil
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO

import filelock

from memoryd_server.files import private


class Slot:
    def __init__(self, data: Path, workers: int) -> None:
        self._root = data / "index"
        self._workers = workers
        self._claimed: tuple[Path, filelock.BaseFileLock] | None = None
        self._guard = threading.Lock()

    def path(self) -> Path:
        with self._guard:
            if self._claimed is None:
                self._root.mkdir(0o700, exist_ok=True)
                self._claimed = next(filter(None, map(self._claim, map(str, count()))))
            return self._claimed[0]

    def found(self) -> list["SpaceFolder"]:
        """What earlier servers left. Slots that no worker will take are erased."""
        if not self._root.is_dir():
            return []
        own = self.path()
        # A folder without a lock beside it was never a slot.
        for other in [lock.with_suffix("") for lock in self._root.glob("*.lock")]:
            spare = other.name.isdecimal() and int(other.name) >= self._workers and other != own
            if spare and (claimed := self._claim(other.name)):
                shutil.rmtree(other, ignore_errors=True)
                claimed[1].release()
        names = [path.name for path in own.glob("*")]
        return [SpaceFolder(self, int(name)) for name in names if name.isdecimal()]

    def release(self) -> None:
        if self._claimed:
            self._claimed[1].release()

    def _claim(self, name: str) -> tuple[Path, filelock.BaseFileLock] | None:
        path = self._root / f"{name}.lock"
        lock = filelock.FileLock(path, mode=0o600, blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            return None
        return self._root / name, lock


class SpaceFolder:
    def __init__(self, slot: Slot, number: int) -> None:
        self._slot = slot
        self.number = number
        # Whether it may hold files.
        self.used = False

    @property
    def path(self) -> Path:
        return self._slot.path() / str(self.number)

    def open(self, name: str, mode: str) -> IO[bytes]:
        path = self.path
        if "w" in mode:
            path.parent.mkdir(0o700, exist_ok=True)
            path.mkdir(0o700, exist_ok=True)
            self.used = True
        return open(path / name, mode, opener=private)

    def sweep(self, kept: Collection[str]) -> None:
        """Removes all other files."""
        for path in list(self.path.glob("*")):
            if path.name not in kept:
                path.unlink(missing_ok=True)

    def erase(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path)
        self.used = False
