"""Reads each watched space's log once, on one thread, and wakes only the watches concerned.

A watch that waits holds no thread. It is told which stretches of the log to read, and reads them
itself, so that no event is queued for it.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from itertools import islice

from memoryd_server import cores, pacing
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import watch_log
from memoryd_server.engine.interests import Interests
from memoryd_server.engine.watch_tokens import Position
from memoryd_server.errors import Failure
from memoryd_server.logs import log
from memoryd_server.model.log import LogEntry
from memoryd_server.model.records import Space
from memoryd_server.ports.store import Store

# Writes through this server ring a bell. Those through a replica are found by looking.
_POLL_SECONDS = 0.25
# At each look, so many idle watches at most are woken to send a newer token.
_TOKENS_AT_ONCE = 12
# The next watch is woken once the last waits again, or has run for this long.
_SLOW_SECONDS = 0.005
_MOST_STRETCHES = 64

Resume = Callable[[], Future[None]]


class Subscription:
    """A watch yields this in place of a response when it has nothing to do."""

    def __init__(self, feeds: "Feeds", name: str, selector: Selector) -> None:
        self.name, self.selector = name, selector
        self.token_due = 0.0
        self.feed: _Feed | None = None
        # The position before each stretch that may concern it, and the stretch's last revision.
        self.stretches: deque[tuple[Position, int]] = deque()
        self.resume: Resume | None = None
        self.woken = False
        self._feeds = feeds

    def next_stretch(self, position: Position | None) -> tuple[Position | None, int | None]:
        """Where it may skip to, and the revision to read up to. None where nothing is known."""
        with self._feeds.lock:
            self.woken = False
            if self.feed is None or position is None:
                return None, None
            if self.is_behind(position):
                return self.stretches[0]
            return self.feed.position, self.feed.position.revision

    def is_behind(self, position: Position) -> bool:
        with self._feeds.lock:
            while self.stretches and self.stretches[0][1] <= position.revision:
                self.stretches.popleft()
            return bool(self.stretches)

    def concern(self, after: Position, through: int) -> None:
        """With the lock held."""
        stretches = self.stretches
        if stretches and (stretches[-1][1] >= after.revision or len(stretches) == _MOST_STRETCHES):
            after, earlier = stretches.pop()
            through = max(earlier, through)
        stretches.append((after, through))
        self.wake()

    def sleep(self, resume: Resume) -> bool:
        """`resume` is called once it is woken. False if it has been woken already."""
        with self._feeds.lock:
            if self.woken or self._feeds.closed:
                return False
            self.resume = resume
            return True

    def wake(self) -> None:
        """From any thread."""
        with self._feeds.lock:
            self.woken = True
            if resume := self.resume:
                self.resume = None
                self._feeds.schedule(self.selector.caller.tenant, resume)


class _Feed:
    def __init__(self, tenant: str, name: str, position: Position) -> None:
        self.tenant, self.name = tenant, name
        # Its subscriptions have been told of all up to here.
        self.position = position
        # It is reading up to this revision, which a newcomer must therefore read by itself.
        self.claimed = position.revision
        self.subscriptions: set[Subscription] = set()
        self.interests: Interests[Subscription] = Interests()


class _Tenant:
    """Tenants take turns at the thread, a step each."""

    def __init__(self) -> None:
        self.resumes: deque[Resume] = deque()
        self.stale: dict[_Feed, None] = {}
        self.reading: Iterator[None] = iter(())


class Feeds:
    def __init__(self, store: Store) -> None:
        self.closed = False
        self.lock = threading.Condition()
        self._store = store
        self._feeds: dict[str, dict[str, _Feed]] = {}
        self._busy: dict[str, _Tenant] = {}
        self._thread: threading.Thread | None = None

    def join(self, subscription: Subscription, position: Position, present: Position) -> None:
        tenant, name = subscription.selector.caller.tenant, subscription.name
        with self.lock:
            if not (self._thread or self.closed):
                self._thread = threading.Thread(target=self._run, name="watches")
                self._thread.start()
            feeds = self._feeds.setdefault(tenant, {})
            if name not in feeds:
                feeds[name] = _Feed(tenant, name, present)
                self.ring(tenant)
            feed = subscription.feed = feeds[name]
            feed.subscriptions.add(subscription)
            feed.interests.add(subscription, subscription.selector)
            if position.revision < feed.claimed:
                subscription.concern(position, feed.claimed)

    def leave(self, subscription: Subscription) -> None:
        with self.lock:
            feed, subscription.feed = subscription.feed, None
            subscription.stretches.clear()
            if feed:
                feed.subscriptions.remove(subscription)
                feed.interests.remove(subscription)
                if not feed.subscriptions:
                    del self._feeds[feed.tenant][feed.name]
                    if not self._feeds[feed.tenant]:
                        del self._feeds[feed.tenant]

    def ring(self, tenant: str) -> None:
        with self.lock:
            if feeds := self._feeds.get(tenant):
                self._work_for(tenant).stale.update(dict.fromkeys(feeds.values()))

    def schedule(self, tenant: str, resume: Resume) -> None:
        """With the lock held."""
        self._work_for(tenant).resumes.append(resume)

    def _work_for(self, tenant: str) -> _Tenant:
        self.lock.notify()
        return self._busy.get(tenant) or self._busy.setdefault(tenant, _Tenant())

    def close(self) -> None:
        """Ends all waiting, which would otherwise hold up a server's drain."""
        with self.lock:
            self.closed = True
            self._disband(self._all())
            self.lock.notify()
        if self._thread:
            self._thread.join()

    def _all(self) -> list[_Feed]:
        with self.lock:
            return [feed for feeds in self._feeds.values() for feed in feeds.values()]

    def _disband(self, feeds: Iterable[_Feed]) -> None:
        """Each watch then reads by itself, and so ends with its own error or joins again."""
        with self.lock:
            for subscription in [each for feed in feeds for each in feed.subscriptions]:
                self.leave(subscription)
                subscription.wake()

    def _run(self) -> None:
        cores.enlist()
        poll_at = 0.0
        while self._busy or not self.closed:
            if time.monotonic() > poll_at:
                self._poll()
                poll_at = time.monotonic() + _POLL_SECONDS
            with self.lock:
                if not (self._busy or self.closed):
                    self.lock.wait(poll_at - time.monotonic() if self._feeds else None)
                busy = list(self._busy.items())
            for tenant, work in busy:
                self._step(tenant, work)
                pacing.give_way()

    def _step(self, tenant: str, work: _Tenant) -> None:
        if work.resumes:
            wait([work.resumes.popleft()()], _SLOW_SECONDS)
        elif next(work.reading, True):
            with self.lock:
                if work.stale:
                    del work.stale[feed := next(iter(work.stale))]
                    work.reading = self._read(feed)
                elif not work.resumes:
                    del self._busy[tenant]

    def _poll(self) -> None:
        if not (feeds := self._all()):
            return
        try:
            revisions = self._store.revisions(list({feed.tenant for feed in feeds}))
        except Exception as error:
            self._failed(error, feeds)
            return
        now = time.monotonic()
        with self.lock:
            for feed in feeds:
                if revisions[feed.tenant] != feed.position.revision:
                    self._work_for(feed.tenant).stale[feed] = None
            due = [each for feed in feeds for each in feed.subscriptions if each.token_due < now]
        due.sort(key=lambda each: each.token_due)
        for subscription in islice((each for each in due if each.resume), _TOKENS_AT_ONCE):
            subscription.wake()

    def _failed(self, error: Exception, feeds: list[_Feed]) -> None:
        if not isinstance(error, Failure):
            log.exception("watches failed")
        self._disband(feeds)

    def _read(self, feed: _Feed) -> Iterator[None]:
        """One page of the log, in short steps."""
        if not feed.subscriptions:
            return
        try:
            with self._store.read(feed.tenant) as reader:
                space, position, entries, present = watch_log.page(reader, feed.name, feed.position)
            with self.lock:
                feed.position = position
                feed.claimed = entries[-1].revision if entries else position.revision
            for entry in entries:
                assert space
                concerned: set[Subscription] = set()
                for some in self._concerned(feed, space, entry):
                    concerned |= some
                    yield
                with self.lock:
                    for subscription in concerned & feed.subscriptions:
                        subscription.concern(feed.position, entry.revision)
                    feed.position = Position.of(entry.revision, [space])
            if feed.position.revision < present.revision:
                with self.lock:
                    self._work_for(feed.tenant).stale[feed] = None
        except Exception as error:
            self._failed(error, [feed])

    def _concerned(self, feed: _Feed, space: Space, entry: LogEntry) -> Iterator[set[Subscription]]:
        with self.lock:
            fields = feed.interests.fields()
        for found, subtrees in watch_log.traces(self._store, space, entry, fields):
            with self.lock:
                concerned = feed.interests.concerned(found, subtrees)
            yield concerned
