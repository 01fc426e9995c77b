"""The Index port. An index follows the store's log, can be rebuilt from it, and only proposes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.query import Query
from memoryd_server.analysis.words import Hashes
from memoryd_server.model.records import Position, Record, Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking.bm25 import Statistics
from memoryd_server.ranking.signals import Signals

KeyArray = NDArray[np.int64]
Moments = NDArray[np.int64]


class Selection(Protocol):
    """The memories of one space that pass one query."""

    @property
    def horizon(self) -> Position:
        """The index's horizon, no earlier than it was at the selection's last answer."""

    def all(self) -> tuple[KeyArray, Moments]:
        """Every key in any order, with its create_time as `times.created` gives it."""

    def newest(self, limit: int, until: int | None) -> tuple[KeyArray, Moments]:
        """As `all`, for the latest that were created no later than `until`. Ties fall any way."""

    def nearest(self, vector: Floats, limit: int) -> KeyArray:
        """The keys whose best window is closest to a unit vector, best first."""

    def statistics(self, corpus: Query, words: Hashes) -> Statistics:
        """Counts among the memories that pass `corpus`, selected or not."""

    def matching(self, statistics: Statistics, limit: int) -> KeyArray:
        """The keys whose best passage scores highest, best first, of those that hold a word."""

    def signals(self, keys: KeyArray, vectors: Floats, words: Statistics | None) -> Signals | None:
        """Of those keys that are selected. None has the engine measure them from the store.

        An index that gives signals is asked again inside a read of the store, so must not
        wait on the store.
        """


class Usage(NamedTuple):
    loaded_spaces: int
    # Without the vectors that the system pages from files.
    resident_bytes: int


class Residence(Protocol):
    """Of an index in this process's RAM, which loads a space when asked and may unload it."""

    def pin(self, number: int) -> None:
        """Keeps a space loaded until as many calls of `unpin`."""

    def unpin(self, number: int) -> None: ...

    def held(self, number: int) -> Position | None:
        """What it holds of a space, in RAM or in files. It loads nothing.

        The revision is its position, and the stamp is its horizon's. So this equals a space's
        position only if it holds just that.
        """

    def usage(self) -> Usage: ...


class Index(Protocol):
    """Called from many threads at once. A fault that may pass is `Unavailable`.

    The thread that asks for a position also makes the calls that build on it.

    For each space it keeps a horizon: all that it holds comes from that position or from one that
    led to it. The engine checks the horizon against the store, and drops a space whose history
    the database has lost. The first call that writes to a space sets it to `space.position`.
    """

    @property
    def residence(self) -> Residence | None:
        """None if it keeps every space ready, and so should follow them all."""

    def position(self, space: Space) -> int | None:
        """The highest revision given to `advance`, or None if it holds nothing of the space."""

    def horizon(self, space: Space) -> Position | None:
        """As of this thread's last call. None if it holds nothing of the space."""

    def extend(self, space: Space, horizon: Position) -> None:
        """Moves the horizon to `space.position`, unless a replica has moved it past `horizon`."""

    def apply(
        self, space: Space, revision: int, records: Sequence[Record], removed: Sequence[int]
    ) -> None:
        """Takes in how these keys stood at a revision. The records come in order of key.

        Replicas that share an index may repeat one another's calls, late and out of order, so a
        shared index must keep for each key the state of the highest revision.
        """

    def advance(self, space: Space, revision: int) -> None:
        """Notes that every change up to this revision has been applied."""

    def select(self, space: Space, query: Query) -> AbstractContextManager[Selection]:
        """Raises `Unavailable` if it turns out to be behind `space.revision` after all."""

    def differing(self, space: Space, records: Sequence[Record]) -> list[int]:
        """The keys that it holds, but not as it would take in these records. Inside a `select`."""

    def spaces(self) -> list[int]:
        """The numbers of the spaces that it holds anything of."""

    def drop(self, number: int) -> None:
        """Erases a space."""

    def check(self) -> None:
        """Raises `Unavailable` while calls would fail."""

    def close(self) -> None: ...
