"""One memory's part in a write: checked first, and later applied to what is stored."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from memoryd.v1.memory_pb2 import Edge, Memory
from memoryd.v1.memory_service_pb2 import Mutation, Patch, Revert
from memoryd_server.errors import invalid, quoted
from memoryd_server.model import edges, memories, metadata, vectors
from memoryd_server.model.records import Record

_OUTPUT_ONLY = ("id", "update_time", "revision", "version", "updated_by", "usage")
_PATCHABLE = [name for name in Memory.DESCRIPTOR.fields_by_name if name not in _OUTPUT_ONLY]


class Edit(Struct, gc=False):
    # The position in the request.
    index: int
    id: str
    # What to put, or a patch's values. With neither this nor an edge, the edit deletes.
    memory: Memory | None
    # The fields that a patch changes. None for a put.
    paths: set[str] | None = None
    expected_revision: int | None = None
    windows: Sequence[vectors.Floats] = ()
    edge: Edge | None = None
    unlinks: bool = False
    # The id of the memory that this one supersedes.
    superseded: str = ""
    inherits_scope: bool = False
    # For a revert: the key of the memory whose version this is.
    reverted_key: int = 0
    # A put that came without a vector.
    bare: bool = False

    @property
    def is_put(self) -> bool:
        plain = self.paths is None and not (self.superseded or self.reverted_key)
        return self.memory is not None and plain

    @property
    def is_delete(self) -> bool:
        return self.memory is None and self.edge is None

    @property
    def ids(self) -> tuple[str, ...]:
        """Of the memories that it involves."""
        other = self.edge.to_id if self.edge is not None else self.superseded
        if self.reverted_key and self.memory is not None:
            other = self.memory.superseded_by
        return (self.id, other) if other else (self.id,)

    def rename(self, others: Mapping[str, str]) -> None:
        """Points it at the memories that stand in for duplicates."""
        if self.superseded:
            self.superseded = others.get(self.superseded, self.superseded)
            return
        self.id = others.get(self.id, self.id)
        if self.edge is not None:
            self.edge.from_id, self.edge.to_id = (
                self.id,
                others.get(self.edge.to_id, self.edge.to_id),
            )
        elif self.paths is not None and self.memory is not None:
            self.memory.id = self.id


def put(index: int, memory: Memory) -> Edit:
    memories.normalise(memory)
    if not memory.id:
        memory.id = memories.new_id()
    return Edit(index, memory.id, memory, bare=not memory.vector)


def delete(index: int, memory_id: str) -> Edit:
    memories.check_name("id", memory_id)
    return Edit(index, memory_id, None)


def link(unlinks: bool, index: int, edge: Edge) -> Edit:
    edges.normalise(edge)
    return Edit(index, edge.from_id, None, edge=edge, unlinks=unlinks)


def id_of(mutation: Mutation) -> str:
    """For messages."""
    change = getattr(mutation, mutation.WhichOneof("change") or "delete_id")
    if isinstance(change, str):
        return change
    if isinstance(change, Edge):
        return change.from_id
    return change.memory.id if isinstance(change, Patch) else str(change.id)


def of_mutation(recall: Callable[[Revert], Record], index: int, mutation: Mutation) -> Edit:
    """`recall` reads the version that a revert names."""
    match change := mutation.WhichOneof("change"):
        case "put":
            edit = put(index, mutation.put)
        case "patch":
            edit = patch(index, mutation.patch)
        case "delete_id":
            edit = delete(index, mutation.delete_id)
        case "forget_id":
            edit = Edit(index, mutation.forget_id, Memory(forgotten=True), {"forgotten"})
        case "recover_id":
            edit = Edit(index, mutation.recover_id, Memory(), {"forgotten", "superseded_by"})
        case "supersede":
            if not mutation.supersede.id:
                raise invalid("supersede.id", "is required")
            inherits = not mutation.supersede.memory.scope
            edit = put(index, mutation.supersede.memory)
            edit.superseded, edit.inherits_scope = mutation.supersede.id, inherits
        case "revert":
            version = recall(mutation.revert)
            edit = Edit(index, mutation.revert.id, version.memory, reverted_key=version.key)
        case "link" | "unlink":
            edit = link(change == "unlink", index, getattr(mutation, change))
        case _:
            raise invalid("change", "is missing: set put, patch, delete_id or another")
    if mutation.HasField("expected_revision"):
        if mutation.expected_revision < 0:
            raise invalid("expected_revision", "must not be negative")
        edit.expected_revision = mutation.expected_revision
    return edit


def patch(index: int, change: Patch) -> Edit:
    values, paths = change.memory, set(change.update_mask.paths)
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
    _clear(values, [name for name in (*_PATCHABLE, *_OUTPUT_ONLY[1:]) if name not in paths])
    checked = Memory()
    checked.CopyFrom(values)
    memories.normalise(checked)
    if "vector" in paths:
        paths.update(vectors.FIELDS)
    return Edit(index, values.id, values, paths)


def _clear(memory: Memory, names: Sequence[str]) -> None:
    for name in names:
        memory.ClearField(name)  # type: ignore[arg-type]


def patched(stored: Memory, values: Memory, paths: set[str]) -> Memory:
    memory = Memory()
    memory.CopyFrom(stored)
    _clear(memory, list(paths))
    memory.MergeFrom(values)
    if values.metadata_json:
        memory.metadata_json = metadata.merge(stored.metadata_json, values.metadata_json)
    memories.normalise(memory)
    memories.check_whole(memory)
    return memory
