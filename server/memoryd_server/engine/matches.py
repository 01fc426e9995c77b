"""Turns what an index proposes for a filter into the exact answer."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from memoryd_server import limits
from memoryd_server.analysis import query
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine.follower import Follower, current
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.index import Selection
from memoryd_server.ports.store import Reader, Store

_CHECKED_BYTES = 256 * limits.KIB


def checked(selector: Selector, records: Iterable[Record]) -> Iterator[Record]:
    for batch in by_bytes(records, lambda record: record.memory.ByteSize(), _CHECKED_BYTES):
        selector.caller.check()
        yield from selector.passing(batch)


def passing(
    reader: Reader, space: Space, selector: Selector, keys: Sequence[int]
) -> Iterator[Record]:
    return checked(selector, reader.by_keys(space, keys))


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
