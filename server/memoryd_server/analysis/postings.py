"""Maps 64-bit hashes to the rows that have them, each with a value."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import xxhash
from msgspec import Struct
from numpy.typing import NDArray

from memoryd_server.analysis.words import Hashes

Rows = NDArray[np.integer[Any]]
Values = NDArray[Any]

# Each run is at least this many times the next one's size, so a lookup visits few.
_TIER = 4
_MOST_REMEMBERED = 1 << 18
_NONE = np.empty(0, np.uint16)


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
        rows = rows.take(entries).astype(np.int32, copy=False)
        return cls(hashes[first], bounds.astype(np.int32), rows, values.take(entries))

    @classmethod
    def counted(cls, hashes: Hashes, rows: Rows, most: int) -> "Run":
        """From occurrences in order of row. The value is how often the row has the hash."""
        order = np.argsort(hashes, kind="stable")
        hashes, rows = hashes[order], rows[order]
        entries = np.flatnonzero(starts(hashes) | starts(rows))
        counts = np.minimum(np.diff(entries, append=len(rows)), most).astype(np.uint16)
        hashes = hashes[entries]
        first = np.flatnonzero(starts(hashes))
        bounds = np.append(first, len(entries)).astype(np.int32)
        return cls(hashes[first], bounds, rows[entries].astype(np.int32), counts)

    @property
    def nbytes(self) -> int:
        return self.hashes.nbytes + self.bounds.nbytes + self.rows.nbytes + self.values.nbytes

    def shifted(self, by: int) -> "Run":
        return Run(self.hashes, self.bounds, self.rows + by, self.values) if by else self

    def only(self, kept: NDArray[np.bool_]) -> "Run":
        """Without the other rows, or any hash that they alone have."""
        stays = kept.take(self.rows).nonzero()[0]
        bounds = stays.searchsorted(self.bounds).astype(np.int32)
        used = bounds[1:] > bounds[:-1]
        bounds = np.append(bounds[:-1][used], bounds[-1])
        return Run(self.hashes[used], bounds, self.rows.take(stays), self.values.take(stays))

    def renumbered(self, numbers: Rows) -> "Run":
        return Run(self.hashes, self.bounds, numbers.take(self.rows), self.values)


def starts(ordered: Values) -> NDArray[np.bool_]:
    """Where each stretch of equal values begins."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return first


def merged(runs: Sequence[Run]) -> Run:
    if len(runs) == 1:
        return runs[0]
    return Run.grouped(
        np.concatenate([run.hashes for run in runs]),
        np.concatenate([run.bounds[1:] - run.bounds[:-1] for run in runs]),
        np.concatenate([run.rows for run in runs]),
        np.concatenate([run.values for run in runs]),
    )


class Entries(NamedTuple):
    """The entries of some hashes, one hash after another."""

    # How many each hash has.
    sizes: NDArray[np.int64]
    rows: NDArray[np.intp]
    values: Values


class Postings:
    """Sorted runs. Open ones merge as they grow, so that a lookup visits few.

    A sealed run never merges again, so that adding rows costs little however many exist.
    """

    def __init__(self, *runs: Run, sealed: tuple[Run, ...] = ()) -> None:
        self.sealed, self.open = sealed, runs
        self._runs = [run for run in (*sealed, *runs) if len(run.hashes)]
        self._gathered: tuple[bytes, Entries] | None = None

    def find(self, hashes: Hashes) -> Iterator[tuple[int, Rows, Values]]:
        """The entries of these hashes, in pieces, each with its hash's position."""
        for run in self._runs:
            places = run.hashes.searchsorted(hashes)
            bound = run.bounds.item
            for i in (run.hashes.take(places, mode="clip") == hashes).nonzero()[0].tolist():
                place = places.item(i)
                entries = slice(bound(place), bound(place + 1))
                yield i, run.rows[entries], run.values[entries]

    def gather(self, hashes: Hashes) -> Entries:
        """A search asks several times for its words, or for the first of them."""
        name, latest = hashes.tobytes(), self._gathered
        if latest and latest[0].startswith(name):
            sizes, rows, values = latest[1]
            end = sum(sizes.tolist()[: len(hashes)])
            return Entries(sizes[: len(hashes)], rows[:end], values[:end])
        pieces = sorted(self.find(hashes), key=itemgetter(0))
        counts = [0] * len(hashes)
        for i, some, _ in pieces:
            counts[i] += len(some)
        entries = Entries(
            np.array(counts, np.int64),
            np.concatenate([piece[1] for piece in pieces] or [_NONE], dtype=np.intp),
            np.concatenate([piece[2] for piece in pieces] or [_NONE]),
        )
        self._gathered = (name, entries) if len(entries.rows) <= _MOST_REMEMBERED else None
        return entries

    def whole(self) -> Run:
        return merged((*self.sealed, *self.open))

    def grown(self, new: Run, seal: bool) -> "Postings":
        """With one more run. To `seal` makes one sealed run of all the open ones."""
        if seal:
            return Postings(sealed=(*self.sealed, merged((*self.open, new))))
        stay, size = len(self.open), len(new.rows)
        while stay and len(self.open[stay - 1].rows) <= _TIER * size:
            stay -= 1
            size += len(self.open[stay].rows)
        return Postings(*self.open[:stay], merged((*self.open[stay:], new)), sealed=self.sealed)
