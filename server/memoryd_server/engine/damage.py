"""Finds the damaged memories that a filter may select, though it cannot be tested on them."""

from collections.abc import Iterable, Sequence

from memoryd.v1.error_pb2 import ERROR_REASON_STORAGE_CORRUPT
from memoryd_server.analysis import query, terms
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.errors import Failure, quoted
from memoryd_server.model import times
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import STAND_IN_MODEL, Record, Space
from memoryd_server.ports.store import Store

_STAND_INS = query.Terms((terms.equal("vector_model", STAND_IN_MODEL),))


def indexed(follower: Follower, space: Space) -> list[int]:
    """The keys of those that were damaged before they were indexed, so that filters miss them."""
    return _selected(follower, space, _STAND_INS)


def suspects(
    store: Store, follower: Follower, space: Space, selector: Selector, keys: Iterable[int]
) -> list[Record]:
    """The damaged memories among these, but for those known to lie outside the filter's scopes."""
    keys, subtrees = sorted(set(keys)), selector.subtrees
    if not (keys and subtrees.roots):
        return []
    within = query.Terms(tuple(map(terms.within, subtrees.roots)))
    inside = set() if subtrees.whole else set(_selected(follower, space, within))
    with store.read(space.tenant) as reader:
        latest, changed = changed_since(reader, space, space.revision)
        stored = reader.by_keys(latest, keys, salvage=True)
        found = [r for r in stored if r.damaged and not times.expired(r.memory, selector.now)]
        if subtrees.whole:
            return found
        inside.difference_update(changed)
        recent = reader.by_keys(latest, changed, salvage=True)
        inside.update(record.key for record in recent if subtrees.covers(record.memory.scope))
        # The counts are from before the damage. If they differ, it has hit a scope.
        if len(inside) != sum(reader.count(latest, root) for root in subtrees.roots):
            return found
    return [record for record in found if record.key in inside]


def negates(asked: query.Query) -> bool:
    """Whether a memory may pass just because the damage has taken a label from it."""
    if isinstance(asked, query.And | query.Or):
        return any(map(negates, asked.parts))
    return isinstance(asked, query.Not)


def shown_ids(caller: Caller, records: Sequence[Record]) -> list[str]:
    """An id is empty if its memory may be out of the caller's reach."""
    return [r.memory.id if caller.reach.covers(r.memory.scope) else "" for r in records]


def undecided(caller: Caller, records: Sequence[Record]) -> Failure:
    name = max(shown_ids(caller, records))
    return Failure(
        ERROR_REASON_STORAGE_CORRUPT,
        f"{f'the memory {quoted(name)}' if name else 'a memory'} is damaged, and may match the "
        "filter. Nothing was erased. Run `memoryd repair`, or delete or overwrite it.",
    )


def _selected(follower: Follower, space: Space, wanted: query.Query) -> list[int]:
    with follower.select(space, wanted) as selection:
        keys: list[int] = selection.all()[0].tolist()
    return keys
