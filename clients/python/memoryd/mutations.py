"""The changes that a commit applies.

With `expected_revision`, the commit fails unless the memory is at that revision. 0 means absent.
For a supersede that is the old memory, and for an edge the one that it comes from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.field_mask_pb2 import FieldMask

from memoryd.arguments import build
from memoryd.edges import RELATED, Edge, encode_edge
from memoryd.memories import MemoryLike, encode_memory
from memoryd.v1 import memory_service_pb2 as pb


@dataclass(slots=True)
class Put:
    """Stores a memory, replacing the one with its id. To move it, give `expected_revision`."""

    memory: MemoryLike
    expected_revision: int | None = None


@dataclass(slots=True)
class Patch:
    """Changes the given fields. None clears one, and `metadata` is a JSON merge patch."""

    id: str
    fields: Mapping[str, Any]
    expected_revision: int | None = None


@dataclass(slots=True)
class Delete:
    """Erases a memory, if it exists."""

    id: str
    expected_revision: int | None = None


@dataclass(slots=True)
class Forget:
    """Hides a memory from search."""

    id: str
    expected_revision: int | None = None


@dataclass(slots=True)
class Recover:
    """Brings a forgotten or superseded memory back into search."""

    id: str
    expected_revision: int | None = None


@dataclass(slots=True)
class Supersede:
    """Stores a new memory in the place of an old one, which stays readable by id."""

    id: str
    memory: MemoryLike
    expected_revision: int | None = None


@dataclass(slots=True)
class Revert:
    """Makes an earlier version of a memory its next one."""

    id: str
    version: int
    expected_revision: int | None = None


@dataclass(slots=True)
class Link:
    """Adds an edge, or gives it a new weight."""

    from_id: str
    to_id: str
    relation: str = RELATED
    weight: float = 1.0
    expected_revision: int | None = None


@dataclass(slots=True)
class Unlink:
    """Removes an edge, if it exists."""

    from_id: str
    to_id: str
    relation: str = RELATED
    expected_revision: int | None = None


Mutation = Put | Patch | Delete | Forget | Recover | Supersede | Revert | Link | Unlink | MemoryLike


def encode_mutation(mutation: Mutation) -> pb.Mutation:
    change: dict[str, Any]
    match mutation:
        case Put():
            change = {"put": encode_memory(mutation.memory)}
        case Patch():
            change = {"patch": _encode_patch(mutation)}
        case Delete():
            change = {"delete_id": mutation.id}
        case Forget():
            change = {"forget_id": mutation.id}
        case Recover():
            change = {"recover_id": mutation.id}
        case Supersede(id, memory):
            change = {"supersede": build(pb.Supersede, id=id, memory=encode_memory(memory))}
        case Revert(id, version):
            change = {"revert": build(pb.Revert, id=id, version=version)}
        case Link(from_id, to_id, relation, weight):
            change = {"link": encode_edge(Edge(from_id, to_id, relation, weight))}
        case Unlink(from_id, to_id, relation):
            change = {"unlink": encode_edge(Edge(from_id, to_id, relation))}
        case _:
            return pb.Mutation(put=encode_memory(mutation))
    return build(pb.Mutation, expected_revision=mutation.expected_revision, **change)


def _encode_patch(patch: Patch) -> pb.Patch:
    memory = encode_memory({**patch.fields, "id": patch.id})
    if patch.fields.get("metadata") == {}:
        # Merging nothing changes nothing, while an empty field would clear the metadata.
        memory.metadata_json = "{}"
    paths = ["metadata_json" if name == "metadata" else name for name in patch.fields]
    return pb.Patch(memory=memory, update_mask=FieldMask(paths=paths))
