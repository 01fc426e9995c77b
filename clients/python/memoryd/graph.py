"""The calls that link memories, and walk their edges."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from memoryd.arguments import (
    at_least_one,
    build,
    check_keywords,
    chosen,
    listed,
    new_request_id,
    one_or_many,
)
from memoryd.connection import Calls
from memoryd.edges import RELATED, Edge, EdgeLike, decode_edge, encode_edge
from memoryd.filters import FilterLike, encode_filter
from memoryd.memories import Memory, decode_memory
from memoryd.v1 import graph_service_pb2 as pb

Direction = Literal["both", "out", "in"]

_DIRECTIONS = {"both": pb.DIRECTION_UNSPECIFIED, "out": pb.DIRECTION_OUT, "in": pb.DIRECTION_IN}


@dataclass(slots=True)
class Node:
    """A memory that a walk reached, and the edge that first led to it. A start has none."""

    memory: Memory
    depth: int
    via: Edge | None


class Walk(list[Node]):
    """Nodes, nearest first. `truncated` says that the limit cut the walk short."""

    truncated: bool = False


class WalkOptions(TypedDict, total=False):
    """The keywords that `traverse` and `neighbours` share."""

    relations: str | Iterable[str]
    direction: Direction
    # A memory that fails it is neither returned nor walked through.
    filter: FilterLike | None
    # The most nodes to return. 100 unless given.
    limit: int


class GraphCalls(Calls):
    async def link(
        self, from_id: str, to_id: str, relation: str = RELATED, weight: float = 1.0
    ) -> int:
        """Adds an edge, or gives it a new weight, and returns the new revision."""
        return await self.link_many([Edge(from_id, to_id, relation, weight)])

    async def link_many(self, edges: Iterable[EdgeLike], *, request_id: str = "") -> int:
        """As `link`, for many edges in one transaction."""
        return await self._change_edges("Link", pb.LinkRequest, edges, request_id)

    async def unlink(self, from_id: str, to_id: str, relation: str = RELATED) -> int:
        """Removes an edge, if it exists, and returns the new revision."""
        return await self.unlink_many([Edge(from_id, to_id, relation)])

    async def unlink_many(self, edges: Iterable[EdgeLike], *, request_id: str = "") -> int:
        """As `unlink`, for many edges in one transaction."""
        return await self._change_edges("Unlink", pb.UnlinkRequest, edges, request_id)

    async def edges(self, among: Iterable[str] | None = None) -> AsyncGenerator[Edge, None]:
        """The edges with both ends among these ids, or all of the space's."""
        ids = None if among is None else listed("among", among)
        if ids == []:
            return
        request = build(pb.ListEdgesRequest, space=self._space, ids=ids, everything=ids is None)
        parts = self._connection.responses("GraphService/ListEdges", pb.ListEdgesResponse, request)
        async with aclosing(parts):
            async for part in parts:
                for edge in part.edges:
                    yield decode_edge(edge)

    async def traverse(
        self, ids: str | Iterable[str], *, depth: int = 1, **options: Unpack[WalkOptions]
    ) -> Walk:
        """The starting memories and those within `depth` edges of them, breadth first."""
        check_keywords(options, WalkOptions)
        request = build(
            pb.TraverseRequest,
            space=self._space,
            ids=one_or_many("ids", ids),
            depth=at_least_one("depth", depth),
            relations=one_or_many("relations", options.get("relations", ())),
            direction=chosen("direction", options.get("direction", "both"), _DIRECTIONS),
            filter=encode_filter(options.get("filter")),
            limit=at_least_one("limit", options.get("limit", 100)),
        )
        walk = Walk()
        for part in await self._connection.call("Traverse", request):
            walk.truncated |= part.truncated
            walk += map(_decode_node, part.nodes)
        return walk

    async def neighbours(self, id: str, **options: Unpack[WalkOptions]) -> Walk:
        """The memories one edge away from this one, by the edges' weights."""
        # The start takes one of the walk's places.
        options["limit"] = at_least_one("limit", options.get("limit", 100)) + 1
        walk = await self.traverse([id], **options)
        del walk[:1]
        return walk

    async def _change_edges(
        self, method: str, request_type: Any, edges: Iterable[EdgeLike], request_id: str
    ) -> int:
        request = build(
            request_type,
            space=self._space,
            edges=[encode_edge(each) for each in listed("edges", edges)],
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call(method, request)
        return int(response.revision)


def _decode_node(message: pb.Node) -> Node:
    via = decode_edge(message.via) if message.HasField("via") else None
    return Node(decode_memory(message.memory, False), message.depth, via)
