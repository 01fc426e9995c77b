"""Background work: sweeps, finishes erasures, catches the index up and watches the backends."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from memoryd.v1.upkeep_service_pb2 import Policy, RunUpkeepRequest
from memoryd_server.analysis.dates import DAY
from memoryd_server.engine import changes
from memoryd_server.engine.follower import Follower, Moved, current
from memoryd_server.engine.ledger import Entry, Ledger
from memoryd_server.engine.upkeep import Upkeep
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.logs import log
from memoryd_server.model import times
from memoryd_server.model.records import Position, Space
from memoryd_server.ports.index import Index
from memoryd_server.ports.store import Store

# How long log entries and receipts are kept.
RETENTION = 7 * 24 * 3600 * times.SECOND

_SWEPT_AT_ONCE = 1000
_COMPARING_SECONDS = 60
_SILENCE_SECONDS = 5
# A log entry bears the time when its transaction began, and shows about this much later at most.
_LATEST_COMMIT = 10 * times.SECOND


class Janitor:
    def __init__(
        self,
        store: Store,
        index: Index,
        follower: Follower,
        ledger: Ledger,
        upkeep: Upkeep,
        history_days: float | None,
    ) -> None:
        self._store = store
        self._index = index
        self._follower = follower
        self._ledger = ledger
        self._upkeep = upkeep
        self._history_days = history_days
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._followed: dict[int, Position] = {}
        self._followed_until = 0
        self._compare_at = 0.0
        # When the backends were asked the question that they have yet to answer.
        self._asked_at = math.inf
        self._health_lock = threading.Lock()
        self._healthy = True

    def start(self, report_health: Callable[[bool], None]) -> None:
        """Each chore has a thread, so that a long build of the index holds up no other."""
        chores: list[tuple[Callable[[], None], float]] = [
            (partial(self._watch, report_health), 1),
            (partial(self._notice_silence, report_health), 0.5),
            (self.follow, 2),
            (self.sweep, 2),
            (self._store.compact, 1),
            (self.tidy, 60),
            (self.keep_up, 3600),
        ]
        self._threads = [threading.Thread(target=self._repeat, args=chore) for chore in chores]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                chore()
                failing = False
            except Failure as failure:
                if not (failing or self._stopping.is_set()):
                    log.warning("upkeep failed", error=failure.message, cause=failure.cause)
                failing = True
            except Exception:
                log.exception("upkeep failed")
            self._stopping.wait(seconds)

    def _watch(self, report_health: Callable[[bool], None]) -> None:
        self._asked_at, healthy = time.monotonic(), False
        try:
            with self._store.read("") as reader:
                reader.revision()
            self._index.check()
            healthy = True
        finally:
            with self._health_lock:
                self._asked_at, self._healthy = math.inf, healthy
                report_health(healthy)

    def _notice_silence(self, report_health: Callable[[bool], None]) -> None:
        """A backend that hangs with its connections open gives no error."""
        with self._health_lock:
            if self._healthy and self.is_unanswered:
                log.warning("a backend does not answer", seconds=_SILENCE_SECONDS)
                self._healthy = False
                report_health(False)

    @property
    def is_unanswered(self) -> bool:
        return time.monotonic() - self._asked_at > _SILENCE_SECONDS

    def follow(self) -> None:
        """Indexes what other replicas wrote, and what a crash or an outage held up.

        The log's recent entries say where to look. Restores, drops and replicas with slow clocks
        leave none, so every position is compared at the start and then now and again.
        """
        now = time.time_ns()
        if time.monotonic() < self._compare_at:
            spaces = self._store.spaces_changed_since(self._followed_until - _LATEST_COMMIT)
            self._catch_up(spaces)
        else:
            positions = self._forget_strays(self._followed)
            if any(map(self._is_behind, positions, positions.values())):
                self._catch_up(self._store.spaces())
            self._compare_at = time.monotonic() + _COMPARING_SECONDS
        self._followed_until = now

    def _is_behind(self, number: int, position: Position) -> bool:
        """An index that loads spaces on demand follows those alone that it holds something of."""
        if residence := self._index.residence:
            return residence.held(number) not in (None, position)
        return self._followed.get(number) != position

    def _catch_up(self, spaces: list[Space]) -> None:
        for space in spaces:
            if self._stopping.is_set():
                return
            if space.name is not None and self._is_behind(space.number, space.position):
                with _apart(space):
                    self._follower.catch_up(space)
                    if not self._index.residence:
                        self._followed[space.number] = space.position

    def _forget_strays(self, numbers: Iterable[int]) -> dict[int, Position]:
        """Drops from the index those that are gone. Returns the position of every space."""
        # They are listed first, so that a space created meanwhile is not taken for a stray.
        listed = set(numbers) - self._follower.reserved
        positions = self._store.space_positions()
        for number in listed:
            if number not in positions:
                self._follower.forget(number)
                self._followed.pop(number, None)
        return positions

    def sweep(self) -> None:
        for space in self._store.spaces_with_expired(time.time_ns()):
            with _apart(space):
                while self._ledger.write(space.tenant, partial(_sweep_some, space)):
                    if self._stopping.is_set():
                        return
        self._ledger.scrub()

    def keep_up(self) -> None:
        """Carries out each space's policy. One that fails holds up no other."""
        for space in self._store.spaces():
            policy = Policy.FromString(space.policy)
            policy.ClearField("metadata_schema_json")
            if space.name is None or not policy.ByteSize():
                continue
            try:
                for _ in self._upkeep.run(space.tenant, RunUpkeepRequest(space=space.name)):
                    if self._stopping.is_set():
                        return
            except Failure as failure:
                where = {"tenant": space.tenant, "space": space.name}
                log.warning("upkeep failed", **where, error=failure.message, cause=failure.cause)

    def tidy(self) -> None:
        """Erases what a crash or a late replica left behind, and forgets old log entries."""
        now = time.time_ns()
        for space in self._store.spaces_to_erase(now):
            self._ledger.erase(space)
        self._forget_strays(self._index.spaces())
        if families := set(self._store.families_with_loose_artifacts(now)):
            for space in self._store.spaces():
                if space.family in families:
                    self._ledger.erase_loose_artifacts(space)
        self._store.trim(now - RETENTION)
        if self._history_days is not None:
            before = now - int(min(self._history_days * DAY, now))
            while self._store.trim_versions(before) and not self._stopping.is_set():
                self._ledger.scrub(erased=True)


@contextmanager
def _apart(space: Space) -> Iterator[None]:
    """An outage stops the whole chore. One space's own failure does not."""
    try:
        yield
    except Moved:
        pass
    except Unavailable:
        raise
    except Failure as failure:
        where = {"tenant": space.tenant, "space": space.name}
        log.warning("upkeep failed", **where, error=failure.message, cause=failure.cause)


def _sweep_some(space: Space, entry: Entry) -> bool:
    space = current(entry.writer, space)
    due = islice(entry.writer.expired(space, entry.now), _SWEPT_AT_ONCE)
    keys = sorted(record.key for record in due)
    changes.erase(entry, space, keys)
    return len(keys) == _SWEPT_AT_ONCE
