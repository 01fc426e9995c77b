"""Arrays that grow at the end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Column:
    """A thread may go on reading the `values` that it took while another extends them."""

    __slots__ = ("_room", "values")

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = self._room = values

    def extend(self, new: NDArray[Any]) -> None:
        if not len(new):
            return
        old, size = self.values, len(self.values) + len(new)
        if size > len(self._room):
            self._room = np.empty((max(size, len(old) * 3 // 2), *new.shape[1:]), new.dtype)
            if len(old):
                self._room[: len(old)] = old
        self._room[len(old) : size] = new
        self.values = self._room[:size]

    @property
    def nbytes(self) -> int:
        return self._room.nbytes
