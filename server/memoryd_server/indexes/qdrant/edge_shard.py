"""One Edge shard, which is optimised without being stopped.

Optimising holds the GIL for minutes, and a shard opens in one process only. So another process
optimises a copy, which then takes in the writes that it missed, and takes the shard's place.
"""

import os
import secrets
import shutil
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qdrant_edge import EdgeConfig, EdgeShard, UpdateOperation

from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant import optimiser
from memoryd_server.logs import log

# Names the copy that counts.
_CURRENT = "current"
# A shard is optimised once this many points have changed, and this share of all.
FEWEST_CHANGES = 8000
_LEAST_SHARE = 0.05
# More changes than this between two rounds of upkeep are an import, which is left to finish.
_BUSY = 500
# Missed writes wait in memory. With more than this, the copy is given up.
_MOST_MISSED = 30_000


class Shard:
    def __init__(self, path: Path, shard: EdgeShard) -> None:
        self._path, self._shard = path, shard
        # `_writing` is taken first. Reads go on while it alone is held.
        self._writing, self._using = threading.Lock(), threading.Lock()
        self._missed: deque[UpdateOperation] | None = None
        self._unflushed = 0
        self._failing = False
        info = shard.info()
        self._changes = 0 if info.indexed_vectors_count else info.points_count

    @classmethod
    def create(cls, folder: Path, config: EdgeConfig) -> "Shard":
        with _translated():
            path = folder / secrets.token_hex(8)
            path.mkdir(parents=True)
            shard = EdgeShard.create(str(path), config)
            _make_current(path)
            return cls(path, shard)

    @classmethod
    def load(cls, folder: Path) -> "Shard | None":
        """One that cannot be loaded is erased, and the store's log builds it again."""
        try:
            with _translated():
                path = folder / (folder / _CURRENT).read_text()
                for other in set(filter(Path.is_dir, folder.iterdir())) - {path}:
                    shutil.rmtree(other, ignore_errors=True)
                return cls(path, EdgeShard.load(str(path)))
        except Unavailable as failure:
            log.warning("index is damaged, and will be rebuilt", cause=failure.cause)
            shutil.rmtree(folder, ignore_errors=True)
            return None

    @contextmanager
    def reading(self) -> Iterator[EdgeShard]:
        with self._using, _translated():
            yield self._shard

    def update(self, operation: UpdateOperation, points: int = 1) -> None:
        with self._writing, self.reading() as shard:
            self._unflushed += points
            self._changes += points
            shard.update(operation)
            if self._missed is not None and self._changes <= _MOST_MISSED:
                self._missed.append(operation)

    def check(self) -> None:
        if self._failing:
            raise Unavailable("Qdrant Edge cannot write its files")

    def keep(self, stopping: threading.Event) -> None:
        """A round of upkeep."""
        busy = self._unflushed > _BUSY
        self._flush()
        if not busy and self._changes >= FEWEST_CHANGES:
            with self.reading() as shard:
                due = self._changes >= _LEAST_SHARE * shard.info().points_count
            if due:
                self.optimise(stopping)

    def optimise(self, stopping: threading.Event) -> None:
        spare = self._path.with_name(secrets.token_hex(8))
        try:
            with _translated():
                with self._writing:
                    self._changes, self._missed = 0, deque()
                    self._flush()
                    optimiser.copy(self._path, spare)
                if optimiser.run(spare, lambda: stopping.is_set() or self._changes > _MOST_MISSED):
                    spare = self._change_to(spare)
        finally:
            self._missed = None
            shutil.rmtree(spare, ignore_errors=True)

    def close(self) -> None:
        with self._writing, self.reading() as shard:
            shard.close()

    def _flush(self) -> None:
        with self.reading() as shard:
            if self._unflushed:
                try:
                    shard.flush()
                    self._unflushed = 0
                finally:
                    self._failing = bool(self._unflushed)

    def _change_to(self, path: Path) -> Path:
        """Returns the copy that is left over."""
        missed, idle = self._missed, EdgeShard.load(str(path))
        assert missed is not None
        try:
            # Most are taken in while writes go on.
            for _ in range(len(missed)):
                idle.update(missed.popleft())
            idle.flush()
            with self._writing:
                if self._changes <= _MOST_MISSED:
                    while missed:
                        idle.update(missed.popleft())
                    _make_current(path)
                    with self._using:
                        self._shard, idle = idle, self._shard
                        self._path, path = path, self._path
                    log.info("optimised index")
            return path
        finally:
            idle.close()


def _make_current(path: Path) -> None:
    draft = path.with_name(f"{_CURRENT}.new")
    with draft.open("w") as file:
        file.write(path.name)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path.with_name(_CURRENT))


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except Exception as error:
        # Edge has no exception class of its own.
        raise Unavailable("Qdrant Edge failed") from error
