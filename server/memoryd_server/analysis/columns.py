"""Arrays that grow at the end."""

import mmap
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server import limits

_LARGEST_IN_RAM = 8 * limits.MIB


class Column:
    """With a folder, a large column moves to a nameless file there, for the system to page."""

    def __init__(self, values: NDArray[Any], folder: Path | None = None) -> None:
        self.values = self._room = values
        self.folder = folder
        self._file: IO[bytes] | None = None

    def extend(self, new: NDArray[Any]) -> None:
        if not len(new):
            return
        old, size = self.values, len(self.values) + len(new)
        if size > len(self._room):
            self._grow((max(size, len(old) * 3 // 2), *new.shape[1:]), new.dtype)
        self.put(len(old), new)
        self.values = self._room[:size]

    def put(self, start: int, new: NDArray[Any]) -> None:
        if self._file is None:
            self._room[start : start + len(new)] = new
        else:
            # On a full disk a write fails, where a store through the map would kill the process.
            self._file.seek(start * self._room.strides[0])
            self._file.write(np.ascontiguousarray(new).data)
            self._file.flush()

    def _grow(self, shape: tuple[int, ...], kind: np.dtype[Any]) -> None:
        size = int(np.prod(shape)) * kind.itemsize
        moves = self._file is None
        if self.folder is None or size <= _LARGEST_IN_RAM:
            self._room = np.empty(shape, kind)
        else:
            self._file = self._file or tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
            self._file.truncate(size)
            mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
            self._room = np.frombuffer(mapped, kind).reshape(shape)
        if moves and len(self.values):
            self.put(0, self.values)

    def __del__(self) -> None:
        if self._file is not None:
            self._file.close()
