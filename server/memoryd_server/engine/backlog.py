"""The committed changes that wait for the index, and whose turn it is in the background."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from memoryd_server import cores, pacing
from memoryd_server.model.records import Position, Record, Space

# Further changes of a tenant, or of all, are not kept in memory: they are read back from the store.
_MOST_KEPT = 8
_MOST_KEPT_IN_IMPORT = 3
_MOST_KEPT_IN_ALL = 256
# A tenant takes one at a time.
_THREADS = 8
# Small changes wait so long to be applied together, which costs little more than one of them.
_GATHERING_SECONDS = 0.02
_FEW_ROWS = 16
_IMPORT_ROWS = 100
_IMPORT_WAIT_SECONDS = 0.5


class Change(NamedTuple):
    """A committed change, with the space as it left it."""

    space: Space
    previous_revision: int
    written: Sequence[Record]
    removed: Sequence[int]
    previous_stamp: int = 0

    @property
    def previous(self) -> Position:
        return Position(self.previous_revision, self.previous_stamp)

    @property
    def size(self) -> int:
        return len(self.written) + len(self.removed)

    def then(self, later: "Change") -> "Change":
        """Both as one. A key is never used again once it is removed."""
        removed = [*self.removed, *later.removed]
        latest = {record.key: record for record in (*self.written, *later.written)}
        written = [latest[key] for key in sorted(latest.keys() - removed)]
        return Change(later.space, self.previous_revision, written, removed, self.previous_stamp)


@dataclass
class _Lane:
    """What a tenant has waiting."""

    due: dict[int, Space] = field(default_factory=dict)
    # Its kept changes, by space and previous revision.
    kept: list[tuple[int, int]] = field(default_factory=list)
    # When the background is to begin, unless a large change or many come first.
    begin_at: float = 0


class Backlog:
    def __init__(self, catch_up: Callable[[Space], None]) -> None:
        """`catch_up` runs in the background, and raises nothing."""
        self.closed = False
        self._catch_up = catch_up
        self._kept: dict[tuple[int, int], Change] = {}
        self._lanes: dict[str, _Lane] = {}
        # For each space that is behind a change made here: how far it has got, and must get.
        self._behind: dict[int, tuple[int, int]] = {}
        self._guard = threading.Condition(threading.Lock())
        self._background = ThreadPoolExecutor(_THREADS, "follower", cores.enlist)

    def add(self, change: Change) -> None:
        space, name = change.space, (change.space.number, change.previous_revision)
        importing = len(change.written) >= _IMPORT_ROWS
        with self._guard:
            if importing:
                # An import slows to the index's pace, which costs less than reading it all back.
                self._wait_for_fewer(space.tenant, _MOST_KEPT_IN_IMPORT)
            idle = space.tenant not in self._lanes
            lane = self._lanes.setdefault(space.tenant, _Lane())
            if len(lane.kept) < _MOST_KEPT and len(self._kept) < _MOST_KEPT_IN_ALL:
                self._kept[name] = change
                lane.kept.append(name)
            if change.size >= _FEW_ROWS or 2 * len(lane.kept) > _MOST_KEPT:
                lane.begin_at = 0
                self._guard.notify_all()
            elif not lane.due:
                lane.begin_at = time.monotonic() + _GATHERING_SECONDS
            if lane.due.get(space.number, space).revision <= space.revision:
                lane.due[space.number] = space
            reached, wanted = self._behind.get(space.number, (change.previous_revision, 0))
            self._behind[space.number] = reached, max(wanted, space.revision)
        if idle:
            self._background.submit(self._take_turn, space.tenant)
        if importing and pacing.crowded():
            with self._guard:
                self._wait_for_fewer(space.tenant, 1)

    def take(self, space: Space, position: int) -> Change | None:
        """The kept change from a position on, with the small ones after it up to the space's.

        They stay kept until they are `reached`, so that searches need not wait for them.
        """
        with self._guard:
            change = self._kept.get((space.number, position))
            if change and change.space.revision == position:
                # A restore's change only says that the space is due.
                return None
            while change and change.space.revision < space.revision:
                later = self._kept.get((space.number, change.space.revision))
                follows = later and later.previous == change.space.position
                if not (later and follows) or change.size + later.size > _IMPORT_ROWS:
                    break
                change = change.then(later)
            return change

    def just_behind(self, space: Space, held: Position) -> bool:
        """Whether changes of only a few memories lead from what the index holds to the space."""
        rows = 0
        while held != space.position and rows < _FEW_ROWS:
            change = self._kept.get((space.number, held.revision))
            if change is None or not change.size or change.previous != held:
                return False
            held, rows = change.space.position, rows + change.size
        return 0 < rows < _FEW_ROWS

    def reached(self, space: Space, position: int) -> None:
        with self._guard:
            self._release(space, position)
            reached, wanted = self._behind.pop(space.number, (0, position))
            if position < wanted:
                self._behind[space.number] = max(reached, position), wanted

    def lag(self) -> int:
        """By how many revisions the index is behind this server's writes, over all spaces."""
        with self._guard:
            return sum(wanted - reached for reached, wanted in self._behind.values())

    def forget(self, number: int) -> None:
        with self._guard:
            self._behind.pop(number, None)
            for name in [name for name in self._kept if name[0] == number]:
                del self._kept[name]

    def close(self) -> None:
        with self._guard:
            self.closed = True
            self._guard.notify_all()
        self._background.shutdown(cancel_futures=True)

    def _wait_for_fewer(self, tenant: str, count: int) -> None:
        def are_fewer() -> bool:
            return tenant not in self._lanes or len(self._lanes[tenant].kept) < count

        self._guard.wait_for(are_fewer, _IMPORT_WAIT_SECONDS)

    def _take_turn(self, tenant: str) -> None:
        """Takes one of a tenant's spaces, and then lets the other tenants have their turn."""
        with self._guard:
            lane = self._lanes[tenant]
            left = lane.begin_at - time.monotonic()
            self._guard.wait_for(lambda: self.closed or not lane.begin_at, left)
            space = lane.due.pop(next(iter(lane.due)))
        self._catch_up(space)
        with self._guard:
            self._release(space, space.revision)
            if not lane.due:
                del self._lanes[tenant]
                return
        # The pool refuses work once it is shutting down.
        with suppress(RuntimeError):
            self._background.submit(self._take_turn, tenant)

    def _release(self, space: Space, position: int) -> None:
        """With the guard held, lets go of the changes up to a position."""
        if lane := self._lanes.get(space.tenant):
            for name in [n for n in lane.kept if n[0] == space.number and n[1] < position]:
                lane.kept.remove(name)
                self._kept.pop(name, None)
            self._guard.notify_all()
