"""Calls that touch the same few memories, in a small space and in a large one."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from benchmarks import derived
from benchmarks.arena import Contestant, Series, announce, in_turns
from benchmarks.corpus import Rows
from benchmarks.figures import Figure
from benchmarks.systems.memoryd import Memoryd, memories_of, watching
from memoryd import in_scope

_CALLS = 200
# Each call has a scope to itself, with so many memories.
_GROUP = 10
_PAGE = 100
_WALKING_PAGE = 1000
# This share of the memories is linked, in chains of _GROUP, so that the edges grow too.
_LINKED = 0.1


def _get(system: Memoryd, id: str) -> None:
    _expect(len(system.client.get_many([id])), 1)


def _list(system: Memoryd, token: str) -> None:
    _expect(len(system.client.list_page(page_size=_PAGE, page_token=token).memories), _PAGE)


def _list_scope(system: Memoryd, scope: str) -> None:
    _expect(len(system.client.list_page(in_scope(scope)).memories), _GROUP)


def _describe(system: Memoryd, total: int) -> None:
    _expect(system.client.describe().count, total)


def _describe_scope(system: Memoryd, scope: str) -> None:
    _expect(system.client.describe(in_scope(scope)).count, _GROUP)


def _traverse(system: Memoryd, id: str) -> None:
    _expect(len(system.client.traverse(id, depth=3)), 4)


def _watch(system: Memoryd, id: str) -> None:
    """Starts a watch, and changes a memory, until the change arrives."""
    with watching(system.client) as events:
        system.client.update(id, "changed")
        _expect(next(events, None), ("put", id))


def _purge(system: Memoryd, scope: str) -> None:
    _expect(system.client.purge(in_scope(scope)), _GROUP)


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise ValueError(f"A call gave {found!r} in place of {wanted!r}.")


# With the name of the inputs that each takes.
CALLS: dict[str, tuple[Callable[[Memoryd, Any], None], str]] = {
    "get": (_get, "ids"),
    "list, first page": (_list, "no tokens"),
    "list, last page": (_list, "last tokens"),
    "list a scope": (_list_scope, "scopes"),
    "describe": (_describe, "totals"),
    "describe a scope": (_describe_scope, "scopes"),
    "traverse": (_traverse, "chains"),
    "watch": (_watch, "ids"),
    "purge a scope": (_purge, "scopes"),
}


def _prepare(system: Memoryd, ids: list[str], extra: Rows) -> dict[str, list[Any]]:
    client, chance = system.client, random.Random(0)
    scopes = [f"/group{number}" for number in range(_CALLS)]
    client.upsert(
        replace(memory, scope=scopes[number % _CALLS])
        for number, memory in enumerate(memories_of(extra))
    )
    chains = [ids[at : at + _GROUP] for at in range(0, int(len(ids) * _LINKED), _GROUP)]
    for start in range(0, len(chains), 100):
        client.link_many(edge for chain in chains[start : start + 100] for edge in pairwise(chain))
    total, token = len(ids) + len(extra), ""
    for left in range(total - _PAGE, 0, -_WALKING_PAGE):
        page = client.list_page(page_size=min(left, _WALKING_PAGE), page_token=token)
        token = page.next_page_token
    return {
        "ids": chance.sample(ids, min(_CALLS, len(ids))),
        "no tokens": [""] * _CALLS,
        "last tokens": [token] * _CALLS,
        "scopes": scopes,
        "totals": [total] * _CALLS,
        "chains": [chain[0] for chain in chance.choices(chains, k=_CALLS)],
    }


def reads(small: Contestant, large: Contestant) -> Iterator[Figure]:
    announce(f"{small.label}: preparing the reads")
    extra = derived.blends(small.corpus.warm_ups, _CALLS * _GROUP, seed=2)
    inputs = {each: each.run(_prepare, each.corpus.memories.ids, extra) for each in (small, large)}
    # One kind at a time, as the last two change what the others read.
    for name, (call, kind) in CALLS.items():
        sizes = (("small", small), ("large", large))
        yield from in_turns(
            [Series(f"{name}, {size}", each, call, inputs[each][kind]) for size, each in sizes]
        )
