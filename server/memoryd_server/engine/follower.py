"""Keeps the index up with the store's log."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from weakref import WeakValueDictionary

import structlog
from msgspec.structs import replace

from memoryd_server import limits, pacing
from memoryd_server.analysis.query import Query
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.index import Index, Selection, Usage
from memoryd_server.ports.store import Reader, Store

log = structlog.get_logger()

_BATCH_ROWS = 4096
_BATCH_BYTES = 16 * limits.MIB
# Further changes of a tenant, or of all, are not kept in memory: they are read back from the store.
_MOST_HANDED_OVER = 8
_MOST_HANDED_OVER_IN_IMPORT = 3
_MOST_HANDED_OVER_IN_ALL = 256
# A tenant takes one at a time.
_THREADS = 8
# Small changes wait so long to be applied together, which costs little more than one of them.
_GATHERING_SECONDS = 0.02
_FEW_ROWS = 16
_IMPORT_ROWS = 100
_IMPORT_WAIT_SECONDS = 0.5
_PROGRESS_SECONDS = 2
# The position of a space that the index holds only part of. No log reaches back to it.
_BUILDING = -1


class Change(NamedTuple):
    """A committed change, with the space as it left it."""

    space: Space
    previous_revision: int
    written: Sequence[Record]
    removed: Sequence[int]

    @property
    def size(self) -> int:
        return len(self.written) + len(self.removed)

    def then(self, later: "Change") -> "Change":
        """Both as one. A key is never used again once it is removed."""
        removed = [*self.removed, *later.removed]
        latest = {record.key: record for record in (*self.written, *later.written)}
        written = [latest[key] for key in sorted(latest.keys() - removed)]
        return Change(later.space, self.previous_revision, written, removed)


class Moved(Unavailable):
    def __init__(self) -> None:
        super().__init__("the space was replaced during the call")


def current(reader: Reader, space: Space) -> Space:
    """The same space at the reader's revision."""
    latest = reader.space_by_number(space.number)
    if latest is None or latest.name is None:
        raise Moved
    return latest


def changed_since(reader: Reader, space: Space, position: int) -> tuple[Space, list[int]]:
    """The keys that an index at `position` may have wrong. For these, only the store counts."""
    space = current(reader, space)
    keys = reader.changed_keys(space, position)
    if keys is None:
        raise Moved
    return space, keys


def first_batch(records: Iterator[Record], rows: int = _BATCH_ROWS) -> list[Record]:
    some = pacing.paced(islice(records, rows))
    return next(by_bytes(some, lambda record: record.memory.ByteSize(), _BATCH_BYTES), [])


@dataclass
class _Lane:
    """What a tenant has waiting for the background."""

    due: dict[int, Space] = field(default_factory=dict)
    # The changes that were handed over, by space and previous revision.
    handed: list[tuple[int, int]] = field(default_factory=list)
    # When the background is to begin, unless a large change or many come first.
    begin_at: float = 0


class Follower:
    """No transaction stays open while the index works, so each batch is of its own revision."""

    def __init__(self, store: Store, index: Index) -> None:
        self._store = store
        self._index = index
        self._residence = index.residence
        if self._residence:
            self._residence.trust(self._witness)
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._handed_over: dict[tuple[int, int], Change] = {}
        self._lanes: dict[str, _Lane] = {}
        # For each space that is behind a change made here: how far it has got, and must get.
        self._behind: dict[int, tuple[int, int]] = {}
        self._guard = threading.Condition(threading.Lock())
        self._background = ThreadPoolExecutor(_THREADS, "follower")
        self._stopping = False
        self.reserved: set[int] = set()

    @contextmanager
    def select(self, space: Space, query: Query) -> Iterator[Selection]:
        """A selection with every change up to the space's revision."""
        self._pin(space)
        try:
            self._catch_up(space)
            with self._index.select(space, query) as selection:
                yield selection
        finally:
            self._unpin(space)

    def notice(self, change: Change) -> None:
        """Starts to index a change now, so that the next search need not."""
        space, name = change.space, (change.space.number, change.previous_revision)
        importing = len(change.written) >= _IMPORT_ROWS
        most = _MOST_HANDED_OVER_IN_IMPORT if importing else _MOST_HANDED_OVER

        def has_room() -> bool:
            lane = self._lanes.get(space.tenant)
            return lane is None or len(lane.handed) < most

        with self._guard:
            # An import slows to the index's pace, which costs less than reading it all back.
            self._guard.wait_for(has_room, _IMPORT_WAIT_SECONDS if importing else 0)
            idle = space.tenant not in self._lanes
            lane = self._lanes.setdefault(space.tenant, _Lane())
            if (
                len(lane.handed) < _MOST_HANDED_OVER
                and len(self._handed_over) < _MOST_HANDED_OVER_IN_ALL
            ):
                self._handed_over[name] = change
                lane.handed.append(name)
            if change.size >= _FEW_ROWS or 2 * len(lane.handed) > _MOST_HANDED_OVER:
                lane.begin_at = 0
                self._guard.notify_all()
            elif not lane.due:
                lane.begin_at = time.monotonic() + _GATHERING_SECONDS
            if lane.due.get(space.number, space).revision <= space.revision:
                lane.due[space.number] = space
            reached, wanted = self._behind.get(space.number, (change.previous_revision, 0))
            self._behind[space.number] = reached, max(wanted, space.revision)
        if idle:
            self._background.submit(self._follow, space.tenant)
        if importing and pacing.crowded():
            with self._guard:
                self._guard.wait_for(lambda: not lane.handed, _IMPORT_WAIT_SECONDS)

    def at_hand(self, space: Space) -> Space:
        """The space at the index's own revision, if that lacks only a few memories.

        The store then speaks for those, which takes less time than applying them.
        """
        reached, _ = self._behind.get(space.number, (space.revision, 0))
        revision, rows = reached, 0
        while revision < space.revision and rows < _FEW_ROWS:
            change = self._handed_over.get((space.number, revision))
            if change is None or not change.size:
                return space
            revision, rows = change.space.revision, rows + change.size
        if not (0 < rows < _FEW_ROWS and self._residence):
            return space
        indexed = self._residence.held(space.number) == reached
        return replace(space, revision=reached) if indexed else space

    def lag(self) -> int:
        """By how many revisions the index is behind this server's writes, over all spaces."""
        with self._guard:
            return sum(wanted - reached for reached, wanted in self._behind.values())

    def usage(self) -> Usage:
        """What the index holds in this process."""
        return self._residence.usage() if self._residence else Usage(0, 0)

    def _follow(self, tenant: str) -> None:
        """Takes one of a tenant's spaces, and then lets the other tenants have their turn."""
        with self._guard:
            lane = self._lanes[tenant]
            self._guard.wait_for(
                lambda: self._stopping or not lane.begin_at, lane.begin_at - time.monotonic()
            )
            space = lane.due.pop(next(iter(lane.due)))
        try:
            self.catch_up(space)
        except Moved:
            self._reached(space, space.revision)
        except Failure as failure:
            log.warning("index is behind", error=failure.message)
        except Exception:
            log.exception("index is behind")
        with self._guard:
            self._release(space, space.revision)
            if not lane.due:
                del self._lanes[tenant]
                return
        # The pool refuses work once it is shutting down.
        with suppress(RuntimeError):
            self._background.submit(self._follow, tenant)

    def _release(self, space: Space, position: int) -> None:
        """With the guard held, lets go of the changes up to a position."""
        if lane := self._lanes.get(space.tenant):
            for name in [n for n in lane.handed if n[0] == space.number and n[1] < position]:
                lane.handed.remove(name)
                self._handed_over.pop(name, None)
            self._guard.notify_all()

    def _reached(self, space: Space, position: int) -> None:
        with self._guard:
            self._release(space, position)
            reached, wanted = self._behind.pop(space.number, (0, position))
            if position < wanted:
                self._behind[space.number] = max(reached, position), wanted

    def catch_up(self, space: Space) -> int:
        self._pin(space)
        try:
            position = self._catch_up(space)
        finally:
            self._unpin(space)
        self._reached(space, position)
        return position

    def _catch_up(self, space: Space) -> int:
        if self._index.position(space) == space.revision:
            return space.revision
        with self._lock(space.number):
            position = self._index.position(space)
            if position is not None and position > space.revision:
                return self._check_not_ahead(space, position)
            while position is None or position < space.revision:
                position = self._step(space, position)
                self._reached(space, position)
            return position

    @contextmanager
    def reserving(self, space: Space) -> Iterator[None]:
        """Leaves a new space's index to the caller, who must advance or drop it."""
        with self._lock(space.number):
            self.reserved.add(space.number)
            self._pin(space)
            try:
                self._index.advance(space, _BUILDING)
                yield
            finally:
                self._unpin(space)
                self.reserved.discard(space.number)

    def forget(self, number: int) -> None:
        with self._lock(number):
            with self._guard:
                self._behind.pop(number, None)
                for name in [name for name in self._handed_over if name[0] == number]:
                    del self._handed_over[name]
            self._index.drop(number)

    def close(self) -> None:
        with self._guard:
            self._stopping = True
            self._guard.notify_all()
        self._background.shutdown(cancel_futures=True)

    def _pin(self, space: Space) -> None:
        if self._residence:
            self._residence.pin(space.number)

    def _unpin(self, space: Space) -> None:
        if self._residence:
            self._residence.unpin(space.number)

    def _witness(self, space: Space, revision: int) -> int | None:
        """The time of the revision's entry in the log."""
        with self._store.read(space.tenant) as reader:
            latest = reader.space_by_number(space.number)
            if latest is None or latest.name is None:
                return None
            entry = next(reader.log_after(latest, revision - 1), None)
        if entry and entry.revision == revision:
            return entry.time
        return 0 if (entry.previous if entry else latest.revision) == revision else None

    def _lock(self, number: int) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault(number, threading.Lock())

    def _check_not_ahead(self, space: Space, position: int) -> int:
        with self._store.read(space.tenant) as reader:
            space = current(reader, space)
        if position <= space.revision:
            return position
        log.warning("index is ahead of the store, which must come from a backup", space=space.name)
        self._index.drop(space.number)
        return self._step(space, None)

    def _step(self, space: Space, position: int | None) -> int:
        untouched = position is None
        if position is None:
            self._index.advance(space, _BUILDING)
            # A space that a write created was empty at revision 0.
            position = _BUILDING if space.restored_revision else 0
        with self._guard:
            change = self._handed_over.pop((space.number, position), None)
            while change and change.previous_revision < change.space.revision < space.revision:
                later = self._handed_over.get((space.number, change.space.revision))
                if later is None or change.size + later.size > _IMPORT_ROWS:
                    break
                change = change.then(later)
        if change:
            space = change.space
            self._index.apply(space, space.revision, change.written, change.removed)
        elif untouched:
            # Only as far as a revision from before the index was found empty: since then,
            # another replica may have applied memories that are now deleted.
            self._build(space, untouched=True)
        else:
            with self._store.read(space.tenant) as reader:
                space = current(reader, space)
                keys = reader.changed_keys(space, position)
            if keys is None:
                self._build(space, untouched=False)
            else:
                self._refresh(space, keys)
        self._index.advance(space, space.revision)
        return space.revision

    def _refresh(self, space: Space, keys: list[int]) -> None:
        start = 0
        while start < len(keys):
            some = keys[start : start + _BATCH_ROWS]
            with self._reading(space) as (reader, latest):
                records = first_batch(reader.by_keys(latest, some))
            if records:
                some = some[: some.index(records[-1].key) + 1]
            removed = set(some).difference(record.key for record in records)
            self._index.apply(latest, latest.revision, records, sorted(removed))
            start += len(some)

    def _build(self, space: Space, untouched: bool) -> None:
        """Never starts by clearing the space, which another replica may be building too."""
        done, start, report_at = 0, space.keys.start, time.monotonic() + _PROGRESS_SECONDS
        while start < space.next_key:
            with self._reading(space) as (reader, latest):
                records = first_batch(reader.by_arrival(latest, start))
                if time.monotonic() > report_at:
                    report_at = time.monotonic() + _PROGRESS_SECONDS
                    where = {"tenant": space.tenant, "space": space.name}
                    log.info("building index", **where, done=done, total=reader.count(latest))
            end = records[-1].key + 1 if records else latest.next_key
            self._index.apply(latest, latest.revision, records, ())
            if not untouched:
                held = {record.key for record in records}
                gaps = (key for key in range(start, end) if key not in held)
                while removed := list(islice(gaps, _BATCH_ROWS)):
                    self._index.apply(latest, latest.revision, (), removed)
            done, start = done + len(records), end

    @contextmanager
    def _reading(self, space: Space) -> Iterator[tuple[Reader, Space]]:
        if self._stopping:
            raise Unavailable("the server is stopping")
        with self._store.read(space.tenant) as reader:
            yield reader, current(reader, space)
