"""An edge as a plain object, and its conversion to and from the wire."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memoryd.arguments import build
from memoryd.errors import invalid
from memoryd.v1 import memory_pb2

RELATED = "related_to"


@dataclass(slots=True)
class Edge:
    """A directed link, read as a sentence: `from_id` is `part_of` `to_id`."""

    from_id: str
    to_id: str
    relation: str = RELATED
    weight: float = 1.0


EdgeLike = Edge | Mapping[str, Any] | tuple[Any, ...]


def encode_edge(edge: EdgeLike) -> memory_pb2.Edge:
    try:
        if not isinstance(edge, Edge):
            edge = Edge(*edge) if isinstance(edge, tuple) else Edge(**edge)
    except TypeError:
        raise invalid(
            "an edge", f"must be an Edge, or a tuple or dict of its fields, not {edge!r:.60}"
        ) from None
    return build(
        memory_pb2.Edge,
        from_id=edge.from_id,
        to_id=edge.to_id,
        relation=edge.relation,
        weight=edge.weight,
    )


def decode_edge(message: memory_pb2.Edge) -> Edge:
    weight = message.weight if message.HasField("weight") else 1.0
    return Edge(message.from_id, message.to_id, message.relation or RELATED, weight)
