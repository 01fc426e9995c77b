"""Watch: reads the change log at the watcher's own pace, so that nothing is queued for it."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from memoryd.v1 import history_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import history, matches, paging, watch_log, watch_tokens
from memoryd_server.engine.bell import Bell
from memoryd_server.engine.feeds import Feeds, Subscription
from memoryd_server.engine.names import space_name
from memoryd_server.engine.watch_log import KEYS_AT_ONCE
from memoryd_server.engine.watch_tokens import Position
from memoryd_server.errors import Unavailable
from memoryd_server.model import scopes, times, vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.log import EdgeChange, LogEntry
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store

_TOKEN_SECONDS = 10
_MESSAGE_BYTES = limits.MIB
# A version is tested as it was, whatever its expire_time.
_BEFORE_ALL_TIMES = -(2**80)


class Watches:
    def __init__(self, store: Store, bell: Bell) -> None:
        self._store = store
        self._feeds = Feeds(store)
        bell.listeners.append(self._feeds.ring)

    def close(self) -> None:
        self._feeds.close()

    def follow(
        self, caller: Caller, request: pb.WatchRequest
    ) -> Iterator[pb.WatchResponse | Subscription]:
        name, tokens = space_name(request.space), watch_tokens.of_watch(caller.tenant, request)
        selector = Selector(caller, request.filter, _BEFORE_ALL_TIMES)
        events = _Events(self._store, selector, request.with_vectors)
        position = watch_tokens.read(caller.tenant, request)
        subscription = Subscription(self._feeds, name, selector)
        try:
            while True:
                caller.check()
                if self._feeds.closed:
                    raise Unavailable("the server is stopping. Resume from the last token.")
                before = position and position.revision
                space, position, entries, present = self._page(subscription, position)
                if not subscription.feed:
                    self._feeds.join(subscription, position, present)
                now = time.monotonic()
                if not subscription.token_due or (not entries and now > subscription.token_due):
                    subscription.token_due = now + _TOKEN_SECONDS
                    yield pb.WatchResponse(revision=position.revision, token=tokens.write(position))
                if space and entries:
                    yield from _responses(space, entries, events, tokens)
                    position = Position.of(entries[-1].revision, [space])
                if position.revision == before or not subscription.is_behind(position):
                    # Thousands may sleep at once, so none keeps what it has read.
                    entries.clear()
                    yield subscription
        finally:
            self._feeds.leave(subscription)

    def _page(self, subscription: Subscription, position: Position | None) -> watch_log.Page:
        name, (start, through) = subscription.name, subscription.next_stretch(position)
        with self._store.read(subscription.selector.caller.tenant) as reader:
            if (
                position
                and start
                and start.revision > position.revision
                and all(watch_log.holds(reader, name, each) for each in (position, start))
            ):
                position = start
            return watch_log.page(reader, name, position, through)


def _responses(
    space: Space, entries: list[LogEntry], events: "_Events", tokens: paging.Tokens
) -> Iterator[pb.WatchResponse]:
    for entry in entries:
        batches = by_bytes(events.of(space, entry), pb.Event.ByteSize, _MESSAGE_BYTES)
        for batch, following in pairwise(chain(batches, [None])):
            yield pb.WatchResponse(
                events=batch,
                revision=entry.revision,
                time=times.timestamp(entry.time),
                more=following is not None,
                token="" if following else tokens.write(Position.of(entry.revision, [space])),
            )


class _Events:
    def __init__(self, store: Store, selector: Selector, with_vectors: bool) -> None:
        self._store = store
        self._selector = selector
        self._with_vectors = with_vectors
        self._subtrees = set(map(scopes.digest, selector.subtrees.roots))

    def _covers(self, digests: Sequence[int]) -> bool:
        return self._selector.subtrees.whole or not self._subtrees.isdisjoint(digests)

    def of(self, space: Space, entry: LogEntry) -> Iterator[pb.Event]:
        """Each part is read in a transaction of its own, which is over before it is yielded."""
        notes = entry.notes
        for memory_id, subtrees in self._selector.caller.attending(notes.erased):
            if self._covers(subtrees):
                yield pb.Event(deleted_id=memory_id)
        # Of these, the watcher will hear nothing further.
        leaving = {
            move.key: move.id
            for move in notes.moved
            if self._covers(move.left) and not self._covers(move.entered)
        }
        keys, start = watch_log.written(entry), 0
        while start < len(keys):
            self._selector.caller.check()
            some = keys[start : start + KEYS_AT_ONCE]
            with self._store.read(space.tenant) as reader:
                latest = watch_log.same(reader, space)
                found = self._puts(reader, latest, some, entry.revision, leaving)
                batch = next(by_bytes(found, lambda pair: pair[1].ByteSize(), _MESSAGE_BYTES), [])
            start += some.index(batch[-1][0]) + 1 if batch else len(some)
            for key, event in batch:
                leaving.pop(key, None)
                yield event
        yield from (pb.Event(left_id=memory_id) for memory_id in leaving.values())
        for start in range(0, len(notes.edges), KEYS_AT_ONCE):
            yield from self._edges(space, notes.edges[start : start + KEYS_AT_ONCE])

    def _passes(self, memory: Memory) -> bool:
        return bool(self._selector.passing([Record(0, memory)]))

    def _puts(
        self,
        reader: Reader,
        space: Space,
        keys: Sequence[int],
        revision: int,
        leaving: dict[int, str],
    ) -> Iterator[tuple[int, pb.Event]]:
        """Takes out of `leaving` each memory whose versions show that it never passed."""
        now = time.time_ns()
        for record in reader.by_keys(space, keys):
            if times.expired(record.memory, now):
                continue
            memory = history.as_of(reader, space, record, revision, None)
            assert memory is not None
            if self._passes(memory):
                if not self._with_vectors:
                    vectors.strip(memory)
                yield record.key, pb.Event(put=memory)
            elif before := watch_log.version_before(reader, space, record.key, memory):
                if self._passes(before):
                    yield record.key, pb.Event(left_id=memory.id)
                else:
                    leaving.pop(record.key, None)
            elif memory.version > 1 and self._selector.subtrees.covers(memory.scope):
                # Nothing shows whether it passed before.
                yield record.key, pb.Event(left_id=memory.id)

    def _edges(self, space: Space, changes: Sequence[EdgeChange]) -> list[pb.Event]:
        events = []
        with self._store.read(space.tenant) as reader:
            ends = sorted({key for change in changes for key in change[:2]})
            now, links = time.time_ns(), reader.links(watch_log.same(reader, space))
            found = matches.passing(reader, space, self._selector, ends)
            shown = {record.key for record in found if not times.expired(record.memory, now)}
            for from_key, to_key, digest, weight in changes:
                if from_key in shown and to_key in shown:
                    known = links.ever_between(from_key, to_key)
                    edge = next(link for link in known if link.digest == digest).edge
                    if weight is None:
                        edge.ClearField("weight")
                        events.append(pb.Event(unlinked=edge))
                    else:
                        edge.weight = weight
                        events.append(pb.Event(linked=edge))
        return events
