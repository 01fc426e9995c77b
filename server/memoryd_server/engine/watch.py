"""Watch: reads the change log at the watcher's own pace, so that nothing is queued for it."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from memoryd.v1 import history_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import history, matches, watch_tokens
from memoryd_server.engine.bell import Bell
from memoryd_server.engine.follower import Moved, current
from memoryd_server.engine.names import find_space, space_name
from memoryd_server.engine.watch_tokens import Position
from memoryd_server.errors import Failure, Unavailable
from memoryd_server.model import scopes, times, vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.log import EdgeChange, LogEntry
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store

# Writes through this server ring a bell. Those through a replica are found by looking.
_POLL_SECONDS = 0.25
_TOKEN_SECONDS = 10
_ENTRIES_AT_ONCE = 16
_KEYS_AT_ONCE = 256
_MESSAGE_BYTES = limits.MIB
# A version is tested as it was, whatever its expire_time.
_BEFORE_ALL_TIMES = -(2**80)


def _gone() -> Failure:
    return history.no_longer_kept(
        "the watch's position, which is too old or from before a drop, restore or reembed,"
    )


class Watches:
    def __init__(self, store: Store, bell: Bell) -> None:
        self._store = store
        self._bell = bell

    def follow(self, caller: Caller, request: pb.WatchRequest) -> Iterator[pb.WatchResponse]:
        name, tokens = space_name(request.space), watch_tokens.of_watch(caller.tenant, request)
        events = _Events(self._store, caller, request)
        position, report_at = watch_tokens.read(caller.tenant, request), 0.0
        with self._bell.listening(caller.tenant) as rung:
            while True:
                caller.check()
                if self._bell.closed:
                    raise Unavailable("the server is stopping. Resume from the last token.")
                rung.clear()
                with self._store.read(caller.tenant) as reader:
                    space, position, entries = _read(reader, name, position)
                if not report_at or (not entries and time.monotonic() > report_at):
                    report_at = time.monotonic() + _TOKEN_SECONDS
                    yield pb.WatchResponse(revision=position.revision, token=tokens.write(position))
                for entry in entries:
                    assert space
                    position = Position.of(entry.revision, [space])
                    yield from _responses(entry, events.of(space, entry), tokens.write(position))
                if not entries:
                    rung.wait(_POLL_SECONDS)


def _read(
    reader: Reader, name: str, position: Position | None
) -> tuple[Space | None, Position, list[LogEntry]]:
    """The next entries, and the position just before them."""
    revision = reader.revision()
    space = reader.space(name) if position else find_space(reader, name)
    present = Position.of(revision, [space] if space else [])
    if position is None:
        return space, present, []
    if position.revision > revision or not position.leads_to(reader, name, space):
        raise _gone()
    if space is None or space.revision <= position.revision:
        return find_space(reader, name) if space is None else space, present, []
    entries, last = [], position.revision
    for entry in islice(reader.log_after(space, last), _ENTRIES_AT_ONCE):
        if entry.previous > last:
            raise _gone()
        entries.append(entry)
        last = entry.revision
        if len(entry.keys) > _KEYS_AT_ONCE:
            break
    if not entries:
        raise _gone()
    return space, Position.of(position.revision, [space]), entries


def _responses(
    entry: LogEntry, events: Iterator[pb.Event], token: str
) -> Iterator[pb.WatchResponse]:
    batches = by_bytes(events, pb.Event.ByteSize, _MESSAGE_BYTES)
    batch = next(batches, None)
    while batch:
        following = next(batches, None)
        yield pb.WatchResponse(
            events=batch,
            revision=entry.revision,
            time=times.timestamp(entry.time),
            more=following is not None,
            token="" if following else token,
        )
        batch = following


class _Events:
    def __init__(self, store: Store, caller: Caller, request: pb.WatchRequest) -> None:
        self._store = store
        self._selector = Selector(caller, request.filter, _BEFORE_ALL_TIMES)
        self._with_vectors = request.with_vectors
        self._reach = caller.reach
        self._subtrees = set(map(scopes.digest, self._selector.subtrees.roots))

    def of(self, space: Space, entry: LogEntry) -> Iterator[pb.Event]:
        """Each part is read in a transaction of its own, which is over before it is yielded."""
        notes = entry.notes
        for memory_id, subtrees in notes.erased:
            if self._selector.subtrees.whole or not self._subtrees.isdisjoint(subtrees):
                yield pb.Event(deleted_id=memory_id)
        keys, start = sorted(set(entry.keys).difference(notes.quiet)), 0
        while start < len(keys):
            self._selector.caller.check()
            some = keys[start : start + _KEYS_AT_ONCE]
            with self._store.read(space.tenant) as reader:
                found = self._puts(reader, _same(reader, space), some, entry.revision)
                batch = next(by_bytes(found, lambda pair: pair[1].ByteSize(), _MESSAGE_BYTES), [])
            start += some.index(batch[-1][0]) + 1 if batch else len(some)
            yield from (event for _, event in batch)
        for start in range(0, len(notes.edges), _KEYS_AT_ONCE):
            yield from self._edges(space, notes.edges[start : start + _KEYS_AT_ONCE])

    def _passes(self, memory: Memory | None) -> bool:
        return memory is not None and bool(self._selector.passing([Record(0, memory)]))

    def _puts(
        self, reader: Reader, space: Space, keys: Sequence[int], revision: int
    ) -> Iterator[tuple[int, pb.Event]]:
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
            elif memory.version > 1:
                before = next(reader.versions(space).newest(record.key, memory.version), None)
                if before is None and not self._reach.covers(memory.scope):
                    # Nothing shows whether the caller ever knew of it.
                    raise _gone()
                if before is None or self._passes(before):
                    yield record.key, pb.Event(left_id=memory.id)

    def _edges(self, space: Space, changes: Sequence[EdgeChange]) -> list[pb.Event]:
        events = []
        with self._store.read(space.tenant) as reader:
            ends = sorted({key for change in changes for key in change[:2]})
            now, links = time.time_ns(), reader.links(_same(reader, space))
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


def _same(reader: Reader, space: Space) -> Space:
    try:
        return current(reader, space)
    except Moved:
        raise _gone() from None
