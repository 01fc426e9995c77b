"""The changes that a commit applies.

With `expected_revision`, the commit fails unless the memory is at that revision. 0 means absent.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.field_mask_pb2 import FieldMask

from memoryd.errors import build
from memoryd.memories import MemoryLike, encode_memory
from memoryd.v1 import memory_service_pb2 as pb


@dataclass(slots=True)
class Put:
    """Stores a memory, replacing the one with its id."""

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


Mutation = Put | Patch | Delete | MemoryLike


def encode_mutation(mutation: Mutation) -> pb.Mutation:
    change: dict[str, Any]
    if isinstance(mutation, Delete):
        change = {"delete_id": mutation.id}
    elif isinstance(mutation, Patch):
        change = {"patch": _encode_patch(mutation)}
    else:
        mutation = mutation if isinstance(mutation, Put) else Put(mutation)
        change = {"put": encode_memory(mutation.memory)}
    return build(pb.Mutation, expected_revision=mutation.expected_revision, **change)


def _encode_patch(patch: Patch) -> pb.Patch:
    memory = encode_memory({**patch.fields, "id": patch.id})
    if patch.fields.get("metadata") == {}:
        # Merging nothing changes nothing, while an empty field would clear the metadata.
        memory.metadata_json = "{}"
    paths = ["metadata_json" if name == "metadata" else name for name in patch.fields]
    return pb.Patch(memory=memory, update_mask=FieldMask(paths=paths))
