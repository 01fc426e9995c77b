"""Turns what an index proposes for a filter into the exact answer."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from operator import attrgetter
from typing import TypeVar

from memoryd_server import limits, pacing
from memoryd_server.analysis import query
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine.follower import Follower, current
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.index import Selection
from memoryd_server.ports.store import Reader, Store

N = TypeVar("N", bound=Hashable)

_CHECKED_BYTES = 256 * limits.KIB
_SORTED_BYTES = 8 * limits.MIB
_SORTED_AT_ONCE = 128


def checked(selector: Selector, records: Iterable[Record]) -> Iterator[Record]:
    for batch in by_bytes(records, lambda record: record.memory.ByteSize(), _CHECKED_BYTES):
        selector.caller.check()
        yield from selector.passing(batch)


def passing(
    reader: Reader, space: Space, selector: Selector, keys: Sequence[int]
) -> Iterator[Record]:
    return checked(selector, reader.by_keys(space, keys))


def in_order(reader: Reader, space: Space, keys: Sequence[int]) -> Iterator[Record]:
    """Those that are stored, in the order of the keys. Few are in RAM at a time."""
    return _in_order(partial(reader.by_keys, space), attrgetter("key"), keys)


def in_order_of_ids(reader: Reader, space: Space, ids: Sequence[str]) -> Iterator[Record]:
    return _in_order(partial(reader.by_ids, space), attrgetter("memory.id"), ids)


def _in_order(
    read: Callable[[Sequence[N]], Iterator[Record]],
    name_of: Callable[[Record], N],
    names: Sequence[N],
) -> Iterator[Record]:
    """A store reads a list in its own order, so each list must be short enough to hold."""
    start, count = 0, _SORTED_AT_ONCE
    while some := names[start : start + count]:
        found, size = {}, 0
        for record in read(some):
            found[name_of(record)] = record
            size += (own := record.memory.ByteSize())
            if own > _CHECKED_BYTES:
                pacing.give_way()
            if size > _SORTED_BYTES and len(found) < len(some):
                count = len(found) // 2 or 1
                break
        else:
            start += count
            if 2 * size < _SORTED_BYTES:
                count = min(2 * count, _SORTED_AT_ONCE)
            yield from (found.pop(name) for name in some if name in found)


def select_exactly(
    store: Store, follower: Follower, space: Space, selector: Selector
) -> AbstractContextManager[Selection]:
    """The selection is right about every key that has not changed since the space's revision.

    The store decides the few memories whose place in a range the index's floats cannot tell.
    """
    exact = selector.narrow
    if selector.wide != exact:
        with follower.select(space, query.all_of(selector.wide, query.negate(exact))) as doubtful:
            keys = doubtful.all()[0].tolist()
        if keys:
            with store.read(space.tenant) as reader:
                found = passing(reader, current(reader, space), selector, keys)
                exact = query.any_of(exact, query.Keys(tuple(record.key for record in found)))
    return follower.select(space, exact)
