"""Reads the edges among memories, and walks along them."""

import time
from collections.abc import Iterator
from itertools import chain, islice

from memoryd.v1 import graph_service_pb2 as pb
from memoryd.v1.memory_pb2 import Edge
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches, paging
from memoryd_server.engine.names import find_space, live_by_ids
from memoryd_server.errors import check_count, invalid
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.edges import Link
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store

_DEFAULT_NODES = 100
_READ_AT_ONCE = 64


def live_links(reader: Reader, space: Space, now: int) -> Iterator[Link]:
    expired = {record.key for record in reader.expired(space, now)}
    links = reader.links(space).all()
    return (link for link in links if link.from_key not in expired and link.to_key not in expired)


def _all_links(caller: Caller, reader: Reader, space: Space, now: int) -> list[Link]:
    links = list(caller.attending(live_links(reader, space, now)))
    if caller.reach.whole:
        return links
    ends = sorted({key for link in links for key in (link.from_key, link.to_key)})
    own = {record.key for record in caller.own(reader.by_keys(space, ends))}
    return [link for link in links if link.from_key in own and link.to_key in own]


class Graph:
    def __init__(self, store: Store) -> None:
        self._store = store

    def edges(self, caller: Caller, request: pb.ListEdgesRequest) -> Iterator[pb.ListEdgesResponse]:
        check_count("ids", len(request.ids), limits.BATCH_ITEMS)
        if request.everything and request.ids:
            raise invalid("ids", "must be empty when everything is set")
        links: list[Link] = []
        with self._store.read(caller.tenant) as reader:
            space, now = find_space(reader, request.space), time.time_ns()
            if space and request.everything:
                links = _all_links(caller, reader, space, now)
            elif space:
                keys = {
                    record.key
                    for record in live_by_ids(caller, reader, space, request.ids, now).values()
                }
                links = [
                    link for link in reader.links(space).leaving(list(keys)) if link.to_key in keys
                ]
        links.sort(key=lambda link: link.name)
        batches = by_bytes((link.edge for link in links), Edge.ByteSize)
        for batch in batches if links else [[]]:
            yield pb.ListEdgesResponse(edges=batch)

    def traverse(
        self, caller: Caller, request: pb.TraverseRequest
    ) -> Iterator[pb.TraverseResponse]:
        check_count("ids", len(request.ids), limits.HITS)
        check_count("limit", request.limit, limits.HITS)
        check_count("relations", len(request.relations), limits.PAGE_NAMES)
        check_count("depth", request.depth, limits.WALK_DEPTH)
        if request.direction not in pb.Direction.values():
            raise invalid("direction", f"{request.direction} is not one that this server knows")
        selector, limit = (
            Selector(caller, request.filter, time.time_ns()),
            request.limit or _DEFAULT_NODES,
        )
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
            walk = _walk(reader, space, selector, request) if space else ()
            nodes, truncated = paging.first_page(walk, limit)
        for batch in list(by_bytes(nodes, pb.Node.ByteSize)) or [[]]:
            yield pb.TraverseResponse(nodes=batch, truncated=truncated)


def _walk(
    reader: Reader, space: Space, selector: Selector, request: pb.TraverseRequest
) -> Iterator[pb.Node]:
    starts = live_by_ids(selector.caller, reader, space, request.ids, selector.now)
    level = selector.passing([starts[id_] for id_ in dict.fromkeys(request.ids) if id_ in starts])
    seen = {record.key for record in starts.values()}
    yield from (_node(record, 0, None) for record in level)
    keys = [record.key for record in level]
    for depth in range(1, (request.depth or 1) + 1):
        steps = chain.from_iterable(_steps(reader, space, key, request, seen) for key in keys)
        keys = []
        while some := dict(islice(steps, _READ_AT_ONCE)):
            found = {r.key: r for r in matches.passing(reader, space, selector, list(some))}
            for key, link in some.items():
                if key in found:
                    keys.append(key)
                    yield _node(found[key], depth, link)


def _steps(
    reader: Reader, space: Space, key: int, request: pb.TraverseRequest, seen: set[int]
) -> Iterator[tuple[int, Link]]:
    """The memories one edge on from this one that have not been seen. They are marked as seen."""
    links, relations = reader.links(space), set(request.relations)
    steps: list[tuple[float, str, str, bool, int, Link]] = []
    if request.direction != pb.DIRECTION_IN:
        steps += [
            (-e.weight, e.relation, e.to_id, False, e.to_key, e) for e in links.leaving([key])
        ]
    if request.direction != pb.DIRECTION_OUT:
        steps += [
            (-e.weight, e.relation, e.from_id, True, e.from_key, e) for e in links.entering([key])
        ]
    for *_, other, link in sorted(steps):
        if other not in seen and (not relations or link.relation in relations):
            seen.add(other)
            yield other, link


def _node(record: Record, depth: int, via: Link | None) -> pb.Node:
    memory = paging.shown(record.memory, with_vectors=False)
    return pb.Node(memory=memory, depth=depth, via=via.edge if via else None)
