"""Edges between memories."""

from typing import NamedTuple

import xxhash

from memoryd.v1.memory_pb2 import Edge
from memoryd_server.errors import invalid
from memoryd_server.model.memories import check_name

RELATED_TO, UPDATES, PART_OF = "related_to", "updates", "part_of"


class Link(NamedTuple):
    """An edge as a store holds it."""

    from_key: int
    to_key: int
    from_id: str
    relation: str
    to_id: str
    weight: float

    @property
    def name(self) -> tuple[str, str, str]:
        return self.from_id, self.relation, self.to_id

    @property
    def digest(self) -> int:
        """Stands for the relation in the log."""
        return xxhash.xxh3_64_intdigest(self.relation.encode())

    @property
    def edge(self) -> Edge:
        return Edge(
            from_id=self.from_id, relation=self.relation, to_id=self.to_id, weight=self.weight
        )


def normalise(edge: Edge) -> None:
    for field in ("from_id", "to_id", "relation"):
        check_name(field, getattr(edge, field))
    if not (edge.from_id and edge.to_id):
        raise invalid("the edge", "needs a from_id and a to_id")
    if edge.from_id == edge.to_id:
        raise invalid("to_id", "must differ from from_id")
    edge.relation = edge.relation or RELATED_TO
    if not edge.HasField("weight"):
        edge.weight = 1
    elif not 0 <= edge.weight <= 1:
        raise invalid("weight", f"must be from 0 to 1, not {edge.weight}")
