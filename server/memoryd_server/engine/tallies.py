"""ListScopes and ListTags, from the counts that the store keeps."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.names import find_space
from memoryd_server.model import scopes
from memoryd_server.model.records import Space
from memoryd_server.ports.store import Reader, Store

Counts = Iterator[tuple[str, int]]


class Tallies:
    def __init__(self, store: Store) -> None:
        self._store = store

    def scopes(self, tenant: str, request: pb.ListScopesRequest) -> pb.ListScopesResponse:
        page, token = self._page(tenant, request, _child_counts, _child_of)
        found = [pb.ScopeCount(scope=scope, count=count) for scope, count in page]
        return pb.ListScopesResponse(scopes=found, next_page_token=token)

    def tags(self, tenant: str, request: pb.ListTagsRequest) -> pb.ListTagsResponse:
        page, token = self._page(tenant, request, _tag_counts, _tags_of)
        found = [pb.TagCount(tag=tag, count=count) for tag, count in page]
        return pb.ListTagsResponse(tags=found, next_page_token=token)

    def _page(
        self,
        tenant: str,
        request: pb.ListScopesRequest | pb.ListTagsRequest,
        counts: Callable[[Reader, Space, str, str], Counts],
        names: Callable[[str, Memory], Iterable[str]],
    ) -> tuple[list[tuple[str, int]], str]:
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        scope = scopes.normalise("scope", request.scope)
        with self._store.read(tenant) as reader:
            space = find_space(reader, request.space)
            tokens = paging.Tokens(tenant, space and space.number, request.DESCRIPTOR.name, scope)
            after = tokens.read(request.page_token, str) or ""
            if space is None:
                return [], ""
            # The store's counts include what has expired and is not yet swept.
            expired = Counter(
                name
                for record in reader.expired(space, time.time_ns())
                if scopes.prefix(record.memory.scope).startswith(scopes.prefix(scope))
                for name in names(scope, record.memory)
            )
            live = (
                (name, count - expired[name])
                for name, count in counts(reader, space, scope, after)
                if count > expired[name]
            )
            page, more = paging.first_page(live, size)
        return page, tokens.write(page[-1][0]) if more else ""


def _child(parent: str, descendant: str) -> str:
    start = scopes.prefix(parent)
    return start + descendant[len(start) :].partition("/")[0]


def _child_of(parent: str, memory: Memory) -> list[str]:
    return [] if memory.scope == parent else [_child(parent, memory.scope)]


def _child_counts(reader: Reader, space: Space, parent: str, after: str) -> Counts:
    # "0" follows "/", so this passes over the last child's whole subtree.
    below = reader.scope_counts(space, parent, after and after + "0")
    for child, subtree in groupby(below, lambda row: _child(parent, row[0])):
        yield child, sum(count for _, count in subtree)


def _tags_of(_: str, memory: Memory) -> set[str]:
    return set(memory.tags)


def _tag_counts(reader: Reader, space: Space, scope: str, after: str) -> Counts:
    return reader.tag_counts(space, scope, after)
