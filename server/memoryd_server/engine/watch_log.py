"""Reads a space's change log on behalf of watches."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import pacing
from memoryd_server.analysis import terms
from memoryd_server.engine import history
from memoryd_server.engine.follower import Moved, current
from memoryd_server.engine.interests import ANY
from memoryd_server.engine.names import find_space
from memoryd_server.engine.watch_tokens import Position
from memoryd_server.errors import Failure
from memoryd_server.model import scopes
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.log import LogEntry
from memoryd_server.model.records import Space
from memoryd_server.ports.store import Reader, Store

KEYS_AT_ONCE = 256
_ENTRIES_AT_ONCE = 16
# The log leaves it out, since every memory is in it.
_ROOT = scopes.digest(scopes.ROOT)


class Page(NamedTuple):
    space: Space | None
    # Just before the entries.
    position: Position
    entries: list[LogEntry]
    present: Position


def gone() -> Failure:
    return history.no_longer_kept(
        "the watch's position, which is too old or from before a drop, restore or reembed,"
    )


def holds(reader: Reader, name: str, position: Position) -> bool:
    """Whether the position is part of the history of the space that has this name."""
    return position.revision <= reader.revision() and position.leads_to(
        reader, name, reader.space(name)
    )


def page(reader: Reader, name: str, position: Position | None, through: int | None = None) -> Page:
    """The next entries, up to a revision. Without a position, it starts at the present."""
    revision = reader.revision()
    space = reader.space(name) if position else find_space(reader, name)
    present = Position.of(revision, [space] if space else [])
    if position is None:
        return Page(space, present, [], present)
    if position.revision > revision or not position.leads_to(reader, name, space):
        raise gone()
    if space is None or space.revision <= position.revision:
        return Page(space or find_space(reader, name), present, [], present)
    entries: list[LogEntry] = []
    last = position.revision
    for entry in islice(reader.log_after(space, last), _ENTRIES_AT_ONCE):
        if entry.previous > last:
            raise gone()
        if through is not None and entry.revision > through:
            if entries:
                break
            return Page(space, Position.of(max(last, through), [space]), [], present)
        last = entry.revision
        entries.append(entry)
        if len(entry.keys) > KEYS_AT_ONCE:
            break
    if not entries:
        raise gone()
    return Page(space, Position.of(position.revision, [space]), entries, present)


def written(entry: LogEntry) -> list[int]:
    """The keys that may have a new version, in order."""
    if len(entry.keys) == len(entry.notes.erased):
        return []
    return sorted(set(entry.keys).difference(entry.notes.quiet))


def parts(keys: Sequence[int]) -> Iterator[Sequence[int]]:
    return (keys[start : start + KEYS_AT_ONCE] for start in range(0, len(keys), KEYS_AT_ONCE))


def traces(
    store: Store, space: Space, entry: LogEntry, fields: Sequence[str]
) -> Iterator[tuple[set[str], set[int]]]:
    """In parts: the terms in these fields of what an entry changed, both before and after, and
    the digests of the subtrees of what can no longer be read."""
    notes, keys = entry.notes, written(entry)
    ends = sorted({key for change in notes.edges for key in change[:2]})
    left = [subtrees for _, subtrees in notes.erased] + [move.left for move in notes.moved]
    digests = {digest for subtrees in pacing.paced(left) for digest in subtrees}
    yield {ANY} if keys or ends else set(), digests | {_ROOT} if left else digests
    for changed, revision in ((keys, entry.revision), (ends, None)) if fields else ():
        for some in parts(changed):
            found: set[str] = set()
            digests = set()
            with store.read(space.tenant) as reader:
                memories = _states(reader, same(reader, space), some, revision, digests)
                for batch in by_bytes(memories, Memory.ByteSize):
                    found.update(terms.Flat(batch, fields).terms)
            yield found, digests


def _states(
    reader: Reader, space: Space, keys: Sequence[int], revision: int | None, unknown: set[int]
) -> Iterator[Memory]:
    """As a revision found and left them, or as they are. Adds the subtrees of any it cannot."""
    for record in reader.by_keys(space, keys):
        if revision is None:
            yield record.memory
        elif memory := history.as_of(reader, space, record, revision, None):
            yield memory
            if before := version_before(reader, space, record.key, memory):
                yield before
            elif memory.version > 1:
                unknown.update(scopes.digests(memory.scope), [_ROOT])


def version_before(reader: Reader, space: Space, key: int, memory: Memory) -> Memory | None:
    """None if there was none, or if it is no longer kept."""
    if memory.version == 1:
        return None
    return next(reader.versions(space).newest(key, memory.version), None)


def same(reader: Reader, space: Space) -> Space:
    try:
        return current(reader, space)
    except Moved:
        raise gone() from None
