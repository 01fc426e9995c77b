"""One memory's part in a write: checked first, and later applied to what is stored."""

from collections.abc import Sequence

from msgspec import Struct

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.memory_service_pb2 import Mutation, Patch
from memoryd_server.errors import Failure, invalid, quoted
from memoryd_server.model import memories, metadata, vectors

_OUTPUT_ONLY = ("id", "update_time", "revision")
_PATCHABLE = [name for name in Memory.DESCRIPTOR.fields_by_name if name not in _OUTPUT_ONLY]


class Edit(Struct, gc=False):
    # The position in the request.
    index: int
    id: str
    # What to put, or a patch's values. None deletes.
    memory: Memory | None
    # The fields that a patch changes. None for a put.
    paths: set[str] | None = None
    expected_revision: int | None = None
    windows: Sequence[vectors.Floats] = ()


def put(index: int, memory: Memory) -> Edit:
    memories.normalise(memory)
    if not memory.id:
        memory.id = memories.new_id()
    memory.ClearField("update_time")
    return Edit(index, memory.id, memory)


def delete(index: int, memory_id: str) -> Edit:
    memories.check_name("id", memory_id)
    return Edit(index, memory_id, None)


def of_mutation(index: int, mutation: Mutation) -> Edit:
    match mutation.WhichOneof("change"):
        case "put":
            edit = put(index, mutation.put)
        case "patch":
            edit = _patch(index, mutation.patch)
        case "delete_id":
            edit = delete(index, mutation.delete_id)
        case _:
            raise invalid("change", "is missing: set put, patch or delete_id")
    if mutation.HasField("expected_revision"):
        if mutation.expected_revision < 0:
            raise invalid("expected_revision", "must not be negative")
        edit.expected_revision = mutation.expected_revision
    return edit


def _patch(index: int, patch: Patch) -> Edit:
    values, paths = patch.memory, set(patch.update_mask.paths)
    if not values.id:
        raise invalid("patch.memory.id", "is required")
    if not paths:
        raise invalid("patch.update_mask", "must name at least one field")
    if unknown := sorted(paths.difference(_PATCHABLE)):
        raise invalid(
            "patch.update_mask", f"cannot name {quoted(unknown[0])}. Use {', '.join(_PATCHABLE)}."
        )
    if "vector" not in paths and not paths.isdisjoint(vectors.FIELDS):
        raise invalid("patch.update_mask", "must name vector too, to change what goes with it")
    _clear(values, [name for name in _PATCHABLE if name not in paths])
    checked = Memory()
    checked.CopyFrom(values)
    memories.normalise(checked)
    if "vector" in paths:
        paths.update(vectors.FIELDS)
    return Edit(index, values.id, values, paths)


def _clear(memory: Memory, names: Sequence[str]) -> None:
    for name in names:
        memory.ClearField(name)  # type: ignore[arg-type]


def patched(stored: Memory | None, values: Memory, paths: set[str]) -> Memory:
    if stored is None:
        raise Failure(error_pb2.ERROR_REASON_MEMORY_NOT_FOUND, "there is no such memory to patch")
    memory = Memory()
    memory.CopyFrom(stored)
    _clear(memory, list(paths))
    memory.MergeFrom(values)
    memory.ClearField("update_time")
    if values.metadata_json:
        memory.metadata_json = metadata.merge(stored.metadata_json, values.metadata_json)
    memories.normalise(memory)
    memories.check_whole(memory)
    return memory
