"""Maps 64-bit hashes to the rows that have them, each with a value."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash
from msgspec import Struct
from numpy.typing import NDArray

from memoryd_server.analysis.words import Hashes

Rows = NDArray[np.integer[Any]]
Values = NDArray[Any]

# Each run is at least this many times the next one's size, so a lookup visits few.
_TIER = 4


def hashes(texts: Iterable[str]) -> Hashes:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, texts)), np.uint64)


def spread(firsts: Rows, counts: Rows) -> NDArray[np.int64]:
    """The ranges that begin at `firsts`, one after another."""
    ends = np.cumsum(counts)
    places = np.arange(ends[-1] if len(ends) else 0)
    places += np.repeat(firsts - ends + counts, counts)
    return places


class Run(Struct, frozen=True):
    """Sorted distinct hashes. Entries `bounds[i]` to `bounds[i + 1]` belong to `hashes[i]`."""

    hashes: Hashes
    bounds: Rows
    rows: Rows
    values: Values

    @classmethod
    def grouped(cls, hashes: Hashes, counts: Rows, rows: Rows, values: Values) -> "Run":
        """From groups of entries in any order, where a hash may have several groups."""
        order = np.argsort(hashes, kind="stable")
        hashes, firsts, counts = hashes[order], (np.cumsum(counts) - counts)[order], counts[order]
        entries = spread(firsts, counts)
        first = starts(hashes)
        bounds = np.append((np.cumsum(counts) - counts)[first], len(entries))
        return cls(hashes[first], bounds, rows[entries].astype(np.int32), values[entries])

    @classmethod
    def counted(cls, hashes: Hashes, rows: Rows) -> "Run":
        """From occurrences in order of row. The value is how often the row has the hash."""
        order = np.argsort(hashes, kind="stable")
        hashes, rows = hashes[order], rows[order]
        entries = np.flatnonzero(starts(hashes) | starts(rows))
        counts = np.minimum(np.diff(entries, append=len(rows)), 255).astype(np.uint8)
        hashes = hashes[entries]
        first = np.flatnonzero(starts(hashes))
        return cls(
            hashes[first], np.append(first, len(entries)), rows[entries].astype(np.int32), counts
        )


def starts(ordered: Values) -> NDArray[np.bool_]:
    """Where each stretch of equal values begins."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first


def _merge(runs: list[Run]) -> Run:
    return Run.grouped(
        np.concatenate([run.hashes for run in runs]),
        np.concatenate([run.bounds[1:] - run.bounds[:-1] for run in runs]),
        np.concatenate([run.rows for run in runs]),
        np.concatenate([run.values for run in runs]),
    )


class Postings:
    """Sorted runs that merge as they grow, so that adding rows costs little however many exist."""

    def __init__(self, run: Run) -> None:
        self._runs = [run]

    def find(self, hashes: Hashes) -> Iterator[tuple[int, Rows, Values]]:
        """The entries of these hashes, in pieces, each with its hash's position."""
        for run in self._runs:
            if not len(run.hashes):
                continue
            places = run.hashes.searchsorted(hashes)
            bound = run.bounds.item
            for i in (run.hashes.take(places, mode="clip") == hashes).nonzero()[0].tolist():
                place = places.item(i)
                entries = slice(bound(place), bound(place + 1))
                yield i, run.rows[entries], run.values[entries]

    def whole(self) -> Run:
        if len(self._runs) > 1:
            self._runs = [_merge(self._runs)]
        return self._runs[0]

    def extend(self, other: "Postings", first_row: int) -> None:
        new = other.whole()
        runs = [Run(new.hashes, new.bounds, new.rows + first_row, new.values)]
        size = len(new.rows)
        while self._runs and len(self._runs[-1].rows) < _TIER * size:
            runs.insert(0, self._runs.pop())
            size += len(runs[0].rows)
        if size:
            self._runs.append(_merge(runs) if len(runs) > 1 else runs[0])

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Drops the other rows, and numbers the kept ones from 0."""
        run = self.whole()
        stays = kept[run.rows]
        bounds = np.concatenate(([0], np.cumsum(stays)))[run.bounds]
        used = bounds[1:] > bounds[:-1]
        renumbered = (np.cumsum(kept) - 1).astype(np.int32)
        self._runs = [
            Run(
                run.hashes[used],
                np.append(bounds[:-1][used], bounds[-1]),
                renumbered[run.rows[stays]],
                run.values[stays],
            )
        ]
