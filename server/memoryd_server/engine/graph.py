"""Reads the edges among memories, and walks along them."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from memoryd.v1 import graph_service_pb2 as pb
from memoryd.v1.memory_pb2 import Edge
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches, paging
from memoryd_server.engine.answers import Answers
from memoryd_server.engine.names import find_space
from memoryd_server.errors import check_count, invalid
from memoryd_server.model import times
from memoryd_server.model.batches import at_least_one, by_bytes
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


def _live_keys(caller: Caller, records: Iterable[Record], now: int) -> dict[str, int]:
    return {r.memory.id: r.key for r in caller.own(records) if not times.expired(r.memory, now)}


def _among(caller: Caller, reader: Reader, request: pb.ListEdgesRequest) -> Iterator[Link]:
    """In order of name. Only the ids of their ends are all in RAM at once."""
    space, now = find_space(reader, request.space), time.time_ns()
    if space is None:
        return
    if request.everything:
        keys = {}
        for link in caller.attending(live_links(reader, space, now)):
            keys[link.from_id], keys[link.to_id] = link.from_key, link.to_key
        if not caller.reach.whole:
            keys = _live_keys(caller, reader.by_keys(space, sorted(keys.values())), now)
    else:
        keys = _live_keys(caller, reader.by_ids(space, list(set(request.ids))), now)
    ends, sources = set(keys.values()), map(keys.__getitem__, sorted(keys))
    while some := list(islice(sources, _READ_AT_ONCE)):
        caller.check()
        links = (link for link in reader.links(space).leaving(some) if link.to_key in ends)
        yield from sorted(links, key=lambda link: link.name)


class Graph:
    def __init__(self, store: Store, answers: Answers) -> None:
        self._store = store
        self._answers = answers

    def edges(self, caller: Caller, request: pb.ListEdgesRequest) -> Iterator[pb.ListEdgesResponse]:
        check_count("ids", len(request.ids), limits.BATCH_ITEMS)
        if request.everything and request.ids:
            raise invalid("ids", "must be empty when everything is set")
        with self._store.read(caller.tenant) as reader:
            edges = (link.edge for link in _among(caller, reader, request))
            batches = at_least_one(by_bytes(edges, Edge.ByteSize))
            return self._answers.hold(caller, (pb.ListEdgesResponse(edges=b) for b in batches))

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
            walk = _walk(reader, space, selector, request) if space else iter(())
            batches = at_least_one(by_bytes(islice(walk, limit), pb.Node.ByteSize))
            pages = self._answers.hold(caller, (pb.TraverseResponse(nodes=b) for b in batches))
            truncated = next(walk, None) is not None
        for page in pages:
            page.truncated = truncated
            yield page


def _walk(
    reader: Reader, space: Space, selector: Selector, request: pb.TraverseRequest
) -> Iterator[pb.Node]:
    keys, ids = [], list(dict.fromkeys(request.ids))
    for record in matches.checked(selector, matches.in_order_of_ids(reader, space, ids)):
        keys.append(record.key)
        yield _node(record, 0, None)
    seen = set(keys)
    for depth in range(1, (request.depth or 1) + 1):
        steps = chain.from_iterable(_steps(reader, space, key, request, seen) for key in keys)
        keys = []
        while some := dict(islice(steps, _READ_AT_ONCE)):
            for record in matches.checked(selector, matches.in_order(reader, space, list(some))):
                keys.append(record.key)
                yield _node(record, depth, some[record.key])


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
