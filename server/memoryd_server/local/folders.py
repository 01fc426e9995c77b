"""Hands out the folders of shards. A folder whose lock is free belongs to no living worker."""

import hashlib
import json
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import filelock


@dataclass(frozen=True)
class Folder:
    path: Path
    lock: filelock.BaseFileLock


class Folders:
    """Those of one space of one tenant."""

    def __init__(self, root: Path, tenant: str, space: str) -> None:
        self._path = root / _digest(tenant, space)
        for path in (root, self._path):
            path.mkdir(0o700, parents=True, exist_ok=True)
        # Keeps a folder from being taken while it is made or removed.
        self._gate = filelock.FileLock(self._path / "gate.lock")

    def reclaim(self, embedder: str) -> Folder | None:
        """One that was left with vectors of this embedder."""
        with self._gate:
            paths = sorted(self._path.glob(f"shard-{_digest(embedder)}-*"))
            return next(filter(None, map(_take, paths)), None)

    def create(self, embedder: str) -> Folder:
        with self._gate:
            path = self._path / f"shard-{_digest(embedder)}-{uuid.uuid4().hex}"
            path.mkdir(0o700)
            folder = _take(path)
            assert folder
            return folder

    def abandoned(self) -> list[Path]:
        with self._gate:
            free = list(filter(None, map(_take, sorted(self._path.glob("shard-*")))))
            for folder in free:
                folder.lock.release()
        return [folder.path for folder in free]

    def adopt(self, path: Path) -> Folder | None:
        """None if another worker came first."""
        with self._gate:
            return _take(path) if path.exists() else None

    def remove(self, folder: Folder) -> None:
        """By way of another name, since half a store could bring flushed changes back."""
        trash = self._path / "trash"
        with self._gate:
            folder.lock.release()
            shutil.rmtree(trash, ignore_errors=True)
            shutil.rmtree(folder.path.rename(trash))


def _take(path: Path) -> Folder | None:
    lock = filelock.FileLock(path / "shard.lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        return None
    return Folder(path, lock)


def _digest(*names: str) -> str:
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]
