"""What a shard keeps beside an updated memory, so that only the changes go to the centre.

Sent whole, the memory would come back after an erasure, and undo others' changes to other fields.
"""

from typing import Any, Self

import msgspec

from memoryd.memories import Memory
from memoryd.mutations import Mutation, Patch
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server.model import metadata


class Update(msgspec.Struct):
    # Where the memory was before the updates.
    scope: str
    # The shard's revision of a put before them that the centre has not acknowledged, or 0.
    put_revision: int = 0
    fields: set[str] = set()
    # Merge patches, in order. None clears the metadata.
    metadata: list[dict[str, Any] | None] = []

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.convert(metadata.parse(text), cls)

    def encode(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    def add(self, patch: pb.Patch) -> None:
        self.fields.update(patch.update_mask.paths)
        if "metadata_json" not in self.fields:
            return
        self.fields.remove("metadata_json")
        if not patch.memory.metadata_json:
            self.metadata = [None]
            return
        changes = metadata.parse(patch.memory.metadata_json)
        last = self.metadata[-1] if self.metadata else None
        if last is not None and (both := _joined(last, changes)) is not None:
            self.metadata[-1] = both
        else:
            self.metadata.append(changes)

    def follow(self, scope: str, revision: int) -> None:
        """Notes that the centre has the memory as it was at an earlier revision of the shard."""
        self.scope = scope
        if self.put_revision <= revision:
            self.put_revision = 0

    def mutations(self, memory: Memory) -> list[Mutation]:
        """Those that give the centre's memory the changes which the shard's has."""
        if self.put_revision:
            scope, memory.scope = memory.scope, self.scope
            return [memory, Patch(memory.id, {"scope": scope})]
        values = {name: getattr(memory, name) for name in sorted(self.fields)}
        parts = [values, *({"metadata": changes} for changes in self.metadata)]
        return [Patch(memory.id, part) for part in parts if part]


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any] | None:
    """One merge patch for both. There is none where a value is replaced and then merged into."""
    both = first | second
    for key, value in second.items():
        if isinstance(value, dict) and key in first:
            both[key] = _joined(first[key], value) if isinstance(first[key], dict) else None
            if both[key] is None:
                return None
    return both
