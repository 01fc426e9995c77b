"""Keeps the index up with the store's log."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from weakref import WeakValueDictionary

from msgspec.structs import replace

from memoryd_server import limits, pacing
from memoryd_server.analysis.query import EVERYTHING, Query
from memoryd_server.engine.backlog import Backlog
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.logs import log
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Position, Record, Space
from memoryd_server.ports.index import Index, Selection, Usage
from memoryd_server.ports.store import Reader, Store

_BATCH_ROWS = 4096
_BATCH_BYTES = 16 * limits.MIB
_PROGRESS_SECONDS = 2
# The position of a space that the index holds only part of. No log reaches back to it.
_BUILDING = -1


class Moved(Unavailable):
    def __init__(self) -> None:
        super().__init__("the space was replaced during the call")


class _Diverged(Exception):
    """The index holds something from a history that the store does not have."""


def current(reader: Reader, space: Space) -> Space:
    """The same space at the reader's revision, unless the database has gone back to before it."""
    latest = reader.space_by_number(space.number)
    if latest is None or latest.name is None or not reader.descends(latest, space.position):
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


class Follower:
    """No transaction stays open while the index works, so each batch is of its own revision.

    Before a batch goes in, the index's horizon is shown to be in the batch's history, and is moved
    up to it. So one check of the horizon vouches for all that the index holds of a space.

    A damaged memory is indexed as its stand-in, which no search finds and a purge does.
    """

    def __init__(self, store: Store, index: Index) -> None:
        self._store = store
        self._index = index
        self._residence = index.residence
        self._locks: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()
        self.backlog = Backlog(self._follow)
        self.reserved: set[int] = set()

    @contextmanager
    def select(self, space: Space, query: Query) -> Iterator[Selection]:
        """A selection with every change up to the space's revision."""
        self._pin(space)
        try:
            _, checked = self._catch_up(space)
            with self._index.select(space, query) as selection:
                yield selection
                horizon = selection.horizon
            if horizon not in (checked, space.position) and not self._has(space, horizon):
                # A writer added to the index meanwhile what the database has lost.
                raise Moved
        finally:
            self._unpin(space)

    def differing(self, space: Space, records: Sequence[Record]) -> list[int]:
        """The keys that the index holds with other contents than these."""
        with self.select(space, EVERYTHING):
            return self._index.differing(space, records)

    def at_hand(self, space: Space) -> Space:
        """The space at the index's own revision, if that lacks only a few memories.

        The store then speaks for those, which takes less time than applying them.
        """
        held = self._residence.held(space.number) if self._residence else None
        if held is None or not self.backlog.just_behind(space, held):
            return space
        return replace(space, revision=held.revision, stamp=held.stamp)

    def usage(self) -> Usage:
        """What the index holds in this process."""
        return self._residence.usage() if self._residence else Usage(0, 0)

    def _follow(self, space: Space) -> None:
        try:
            self.catch_up(space)
        except Moved:
            self.backlog.reached(space, space.revision)
        except Failure as failure:
            log.warning("index is behind", error=failure.message)
        except Exception:
            log.exception("index is behind")

    def catch_up(self, space: Space) -> int:
        self._pin(space)
        try:
            position, _ = self._catch_up(space)
        finally:
            self._unpin(space)
        self.backlog.reached(space, position)
        return position

    def _catch_up(self, space: Space) -> tuple[int, Position]:
        """The index's position, and its horizon, which is in the space's history."""
        index = self._index
        if index.position(space) == space.revision and index.horizon(space) == space.position:
            return space.revision, space.position
        with pacing.holding(self._lock(space.number)):
            position = index.position(space)
            while True:
                try:
                    while position is None or position < space.revision:
                        position = self._step(space, position)
                        self.backlog.reached(space, position)
                    return position, self._checked_horizon(space)
                except _Diverged:
                    where = {"tenant": space.tenant, "space": space.name}
                    log.warning("index is not of the store's history, and is built again", **where)
                    self.backlog.forget(space.number)
                    index.drop(space.number)
                    position = index.position(space)

    def _has(self, space: Space, horizon: Position) -> bool:
        """Whether the store's history has both, so that one leads to the other."""
        with self._store.read(space.tenant) as reader:
            return reader.descends(current(reader, space), horizon)

    def _horizon(self, space: Space) -> Position:
        if (horizon := self._index.horizon(space)) is None:
            raise Unavailable("the space's index is being rebuilt")
        return horizon

    def _checked_horizon(self, space: Space, earlier: Position | None = None) -> Position:
        """`earlier` is known to be in the space's history, which may spare a read."""
        horizon = self._horizon(space)
        if horizon not in (space.position, earlier) and not self._has(space, horizon):
            raise _Diverged
        return horizon

    def _extend(self, space: Space, earlier: Position) -> None:
        """Comes before anything of the space's position goes into the index."""
        while (horizon := self._checked_horizon(space, earlier)).revision < space.revision:
            self._index.extend(space, horizon)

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
            self.backlog.forget(number)
            self._index.drop(number)

    def _pin(self, space: Space) -> None:
        if self._residence:
            self._residence.pin(space.number)

    def _unpin(self, space: Space) -> None:
        if self._residence:
            self._residence.unpin(space.number)

    def _lock(self, number: int) -> threading.Lock:
        with self._guard:
            return self._locks.setdefault(number, threading.Lock())

    def _step(self, space: Space, position: int | None) -> int:
        untouched = position is None
        if position is None:
            self._index.advance(space, _BUILDING)
            # A space that a write created was empty at revision 0.
            position = _BUILDING if space.restored_revision else 0
        if change := self.backlog.take(space, position):
            try:
                self._extend(change.space, change.previous)
            except Moved:
                # The change is from before the database went back, though the space may not be.
                self.backlog.forget(space.number)
                return position
            space = change.space
            self._index.apply(space, space.revision, change.written, change.removed)
        elif untouched:
            self._extend(space, space.position)
            # Only as far as a revision from before the index was found empty: since then,
            # another replica may have applied memories that are now deleted.
            self._build(space, untouched=True)
        else:
            with self._reading(space) as (reader, space):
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
                records = first_batch(reader.by_keys(latest, some, salvage=True))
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
                records = first_batch(reader.by_arrival(latest, start, salvage=True))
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
        """Afterwards the index may take in what was read."""
        if self.backlog.closed:
            raise Unavailable("the server is stopping")
        horizon = self._horizon(space)
        with self._store.read(space.tenant) as reader:
            latest = current(reader, space)
            if not reader.descends(latest, horizon):
                raise _Diverged
            yield reader, latest
        self._extend(latest, horizon)
