"""ListScopes and ListTags, from the counts that the store keeps."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.names import find_space
from memoryd_server.model import scopes
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Space
from memoryd_server.model.scopes import Subtrees
from memoryd_server.ports.store import Reader, Store

Counts = Iterator[tuple[str, int]]


class Tallies:
    def __init__(self, store: Store) -> None:
        self._store = store

    def scopes(self, caller: Caller, request: pb.ListScopesRequest) -> pb.ListScopesResponse:
        page, token = self._page(caller, request, _child_counts, _child_of, _by_path)
        found = [pb.ScopeCount(scope=scope, count=count) for scope, count in page]
        return pb.ListScopesResponse(scopes=found, next_page_token=token)

    def tags(self, caller: Caller, request: pb.ListTagsRequest) -> pb.ListTagsResponse:
        page, token = self._page(caller, request, _tag_counts, _tags_of, itemgetter(0))
        found = [pb.TagCount(tag=tag, count=count) for tag, count in page]
        return pb.ListTagsResponse(tags=found, next_page_token=token)

    def _page(
        self,
        caller: Caller,
        request: pb.ListScopesRequest | pb.ListTagsRequest,
        counts: Callable[[Reader, Space, str, str, str], Counts],
        names: Callable[[str, Memory], Iterable[str]],
        order: Callable[[tuple[str, int]], str],
    ) -> tuple[list[tuple[str, int]], str]:
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        scope = scopes.normalise("scope", request.scope)
        subtrees = caller.reach.within(Subtrees([scope]))
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
            tokens = paging.SpaceTokens(
                reader, space, request.page_token, request.DESCRIPTOR.name, scope
            )
            after = tokens.read(request.page_token, str) or ""
            if space is None:
                return [], ""
            # The store's counts include what has expired and is not yet swept.
            expired = Counter(
                name
                for record in reader.expired(space, time.time_ns())
                if subtrees.covers(record.memory.scope)
                for name in names(scope, record.memory)
            )
            parts = (counts(reader, space, scope, root, after) for root in subtrees.roots)
            merged = caller.attending(heapq.merge(*parts, key=order))
            live = (
                (name, count)
                for name, same in groupby(merged, itemgetter(0))
                if (count := sum(part for _, part in same) - expired[name]) > 0
            )
            page, more = paging.first_page(live, size)
        return page, tokens.write(page[-1][0]) if more else ""


def _child(parent: str, descendant: str) -> str:
    start = scopes.prefix(parent)
    return start + descendant[len(start) :].partition("/")[0]


def _child_of(parent: str, memory: Memory) -> list[str]:
    return [] if memory.scope == parent else [_child(parent, memory.scope)]


def _by_path(row: tuple[str, int]) -> str:
    return scopes.prefix(row[0])


def _child_counts(reader: Reader, space: Space, parent: str, root: str, after: str) -> Counts:
    """Of the root's subtree, which lies in the parent's. A child may come several times."""
    # "0" follows "/", so this passes over the last child's whole subtree.
    start = after and after + "0"
    if root == parent:
        below = reader.scope_counts(space, parent, start)
        yield from ((_child(parent, path), count) for path, count in below)
    elif scopes.prefix(root) > start:
        yield _child(parent, root), reader.count(space, root)


def _tags_of(_: str, memory: Memory) -> set[str]:
    return set(memory.tags)


def _tag_counts(reader: Reader, space: Space, _: str, root: str, after: str) -> Counts:
    return reader.tag_counts(space, root, after)
