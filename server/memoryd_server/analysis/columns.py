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
            self._move(max(size, len(old) * 3 // 2), new)
        self._room[len(old) : size] = new
        self.values = self._room[:size]

    def reserve(self, size: int) -> None:
        if size > len(self._room):
            self._move(size, self.values)

    def _move(self, size: int, like: NDArray[Any]) -> None:
        self._room = np.empty((size, *like.shape[1:]), like.dtype)
        if len(self.values):
            self._room[: len(self.values)] = self.values

    @property
    def nbytes(self) -> int:
        return self._room.nbytes
