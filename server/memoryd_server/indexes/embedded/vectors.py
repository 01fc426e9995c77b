"""A space's unit vectors: the newest in RAM, and the rest in a file that the system pages."""

import mmap
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import faiss
import numpy as np

from memoryd_server import limits
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.postings import Rows
from memoryd_server.indexes.embedded.folders import SpaceFolder
from memoryd_server.logs import log
from memoryd_server.model.vectors import Floats

_LARGEST_IN_RAM = 8 * limits.MIB
_STRETCH_BYTES = 4 * limits.MIB
_NONE = np.empty((0, 0), np.float32)


class _Halves(NamedTuple):
    mapped: Floats
    newest: Column


class Vectors:
    """One thread at a time extends them, while any others read, flush or wipe them.

    The file is changed by writes alone: on a full disk, a store through the map kills the process.
    """

    def __init__(self, folder: SpaceFolder | None, name: str | None = None) -> None:
        """Without a folder, all stay in RAM."""
        self.name = name or f"{secrets.token_hex(8)}.vectors"
        self.size = 0
        # How many are in the file.
        self.written = 0
        self._folder = folder
        self._halves = _Halves(_NONE, Column(_NONE))
        self._room = _NONE
        self._spill_at = _LARGEST_IN_RAM
        self._writing = threading.Lock()

    @classmethod
    def read(cls, folder: SpaceFolder, name: str, count: int, size: int) -> "Vectors":
        """Cuts off whatever the file holds beyond `count`."""
        vectors = cls(folder, name)
        if count:
            vectors.size, vectors.written, length = size, count, count * size * 4
            with folder.open(name, "r+b") as file:
                if os.fstat(file.fileno()).st_size < length:
                    raise EOFError("the vectors' file is too short")
                file.truncate(length)
                if length > _LARGEST_IN_RAM:
                    vectors._map(count)
                else:
                    vectors.extend(np.fromfile(file, np.float32).reshape(count, size))
        else:
            (folder.path / name).unlink(missing_ok=True)
        return vectors

    def __len__(self) -> int:
        mapped, newest = self._halves
        return len(mapped) + len(newest.values)

    @property
    def mapped(self) -> bool:
        return len(self._room) > 0

    @property
    def nbytes(self) -> int:
        return self._halves.newest.nbytes

    def take(self, places: Rows) -> Floats:
        mapped, newest = self._halves
        if not len(mapped):
            return newest.values.take(places, axis=0)
        found = mapped.take(places, axis=0, mode="clip")
        if len(late := (places >= len(mapped)).nonzero()[0]):
            found[late] = newest.values.take(places.take(late) - len(mapped), axis=0)
        return found

    def stretches(self, start: int, end: int) -> Iterator[tuple[int, Floats]]:
        """Those from `start` to `end`, a few megabytes at a time, each with its first place."""
        mapped, newest = self._halves
        step = max(_STRETCH_BYTES // (4 * self.size or 1), 1)
        for first, half in ((0, mapped), (len(mapped), newest.values)):
            last = min(end, first + len(half))
            for place in range(max(start, first), last, step):
                yield place, half[place - first : min(place + step, last) - first]

    def scores(self, count: int, vector: Floats) -> Floats:
        """Of the first so many."""
        each = [units @ vector for _, units in self.stretches(0, count)]
        return each[0] if len(each) == 1 else np.concatenate(each)

    def scores_at(self, places: Rows, vector: Floats) -> Floats:
        mapped, newest = self._halves
        if not len(mapped):
            return _products(newest.values, places, vector)
        late = (places >= len(mapped)).nonzero()[0]
        if not len(late):
            return _products(mapped, places, vector)
        early = places.copy()
        early[late] = 0
        scores = _products(mapped, early, vector)
        scores[late] = _products(newest.values, places.take(late) - len(mapped), vector)
        return scores

    def extend(self, units: Floats) -> None:
        if len(units):
            self.size = units.shape[1]
            self._halves.newest.extend(units)

    def spill(self) -> None:
        """Moves the newest to the file once they are many. While that fails, they stay in RAM."""
        held = self._halves.newest.values.nbytes
        if held > self._spill_at and self._folder:
            try:
                self.flush(len(self))
                self._map(len(self))
            except OSError as error:
                self._spill_at = held + _LARGEST_IN_RAM
                log.warning("index keeps new vectors in RAM", error=error.strerror)

    def flush(self, count: int) -> None:
        """Sees that the file holds the first so many."""
        assert self._folder
        with self._writing:
            if self.written >= count:
                return
            length = self.written * self.size * 4
            try:
                with self._folder.open(self.name, "r+b" if length else "wb") as file:
                    file.seek(length)
                    file.writelines(units.data for _, units in self.stretches(self.written, count))
            except OSError:
                # Nothing would wipe what it holds beyond `written`.
                with suppress(FileNotFoundError):
                    os.truncate(self._folder.path / self.name, length)
                raise
            self.written = count

    def wipe(self, places: Rows) -> None:
        """Vectors give their text away. The places rise, and are of dead rows."""
        with self._writing:
            mapped, newest = self._halves
            newest.values[places[places >= len(mapped)] - len(mapped)] = 0
            if not len(places := places[places < self.written]):
                return
        assert self._folder
        with self._folder.open(self.name, "r+b") as file:
            for run in np.split(places, (np.diff(places) != 1).nonzero()[0] + 1):
                file.seek(int(run[0]) * self.size * 4)
                for _, units in self.stretches(int(run[0]), int(run[-1]) + 1):
                    file.write(bytes(units.nbytes))
            file.flush()
            os.fsync(file.fileno())

    def _map(self, count: int) -> None:
        assert self._folder
        with self._writing:
            if count > len(self._room):
                # A new map has to fault every page in again, so it leaves room.
                length = (count + count // 2) * self.size * 4
                with self._folder.open(self.name, "r+b") as file:
                    file.truncate(length)
                    pages = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ)
                self._room = np.frombuffer(pages, np.float32).reshape(-1, self.size)
            self._halves = _Halves(self._room[:count], Column(self._room[:0].copy()))
            # Now that there is a file, gathering many would only mean copying them as they grow.
            self._spill_at = _LARGEST_IN_RAM // 8


def _products(units: Floats, places: Rows, vector: Floats) -> Floats:
    """Without copying the rows out first. Faiss checks nothing: the places must be in range."""
    size = units.shape[1]
    assert vector.shape == (size,)
    scores, ids = np.empty(len(places), np.float32), np.ascontiguousarray(places, np.int64)
    vector = np.ascontiguousarray(vector, np.float32)
    at = faiss.swig_ptr
    faiss.fvec_inner_products_by_idx(  # type: ignore[attr-defined]
        at(scores), at(vector), at(units), at(ids), size, 1, len(ids)
    )
    return scores
