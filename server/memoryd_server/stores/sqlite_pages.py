"""Blanks the unused part of a SQLite file's pages.

When SQLite moves rows between pages, it may leave copies of them in the gap between a page's
cell pointers and its cells. secure_delete never finds those, and VACUUM takes as long as the store
is large. So the gaps are blanked in place. Nothing reads them, and a torn write changes no other
byte. The layout is that of sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

_INTERIOR, _LEAF = (2, 5), (10, 13)
# The page's kind, its first free block, its number of cells, and where they start.
_HEADER = struct.Struct(">BHHH")
# The kinds of entry in a pointer map that stand for a B-tree's root, and for its other pages.
_MAPPED_AS_TREE = (b"\x01", b"\x05")
_LOCK_BYTE = 1 << 30


class Pages:
    """Closing any descriptor of a file drops all of the process's locks on it, SQLite's too."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDWR)
        header = os.pread(self._file, 100, 0)
        size = int.from_bytes(header[16:18])
        self.size = 65536 if size == 1 else size
        self._usable = self.size - header[20]
        self._has_map = any(header[52:56])

    def count(self) -> int:
        return os.fstat(self._file).st_size // self.size

    def with_scraps(self, first: int, count: int) -> list[int]:
        """It takes no lock, so `blank` looks at each again."""
        data = os.pread(self._file, count * self.size, (first - 1) * self.size)
        return [
            first + number
            for number in range(len(data) // self.size)
            if self._scraps(data, number * self.size)
        ]

    def blank(self, numbers: Iterable[int]) -> None:
        """Only while the file holds every commit, and nobody can make another."""
        count = self.count()
        for number in numbers:
            start = (number - 1) * self.size
            page = os.pread(self._file, self.size, start)
            gap = self._scraps(page, 0) if len(page) == self.size else None
            if gap and self._is_tree(number, page, count) and _is_unused(page, gap):
                os.pwrite(self._file, bytes(len(gap)), start + gap.start)

    def _scraps(self, data: bytes, start: int) -> range | None:
        """The gap of what looks like a B-tree's page, unless it is blank."""
        kind, _, cells, content = _HEADER.unpack_from(data, start)
        if kind not in _LEAF and kind not in _INTERIOR:
            return None
        low, high = (8 if kind in _LEAF else 12) + 2 * cells, content or 65536
        if low < high <= self._usable and data[start + low : start + high] != bytes(high - low):
            return range(low, high)
        return None

    def _is_tree(self, number: int, page: bytes, count: int) -> bool:
        if not self._has_map:
            # An overflow page and a list of free pages both begin with the number of the next.
            return int.from_bytes(page[:4]) > count
        stride = self._usable // 5 + 1
        mapped_in = (number - 2) // stride * stride + 2
        if mapped_in == _LOCK_BYTE // self.size + 1:
            mapped_in += 1
        place = (mapped_in - 1) * self.size + 5 * (number - mapped_in - 1)
        return number > mapped_in and os.pread(self._file, 1, place) in _MAPPED_AS_TREE

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)


def _is_unused(page: bytes, gap: range) -> bool:
    """A damaged header must not cost the page its cells."""
    _, free, cells, _ = _HEADER.unpack_from(page)
    pointers = struct.unpack_from(f">{cells}H", page, gap.start - 2 * cells)
    return min((*pointers, free or gap.stop)) >= gap.stop
