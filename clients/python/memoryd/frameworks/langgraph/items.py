"""LangGraph's items as memories, and back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from langgraph.store.base import GetOp, PutOp

from memoryd import Delete, Memory
from memoryd.frameworks import values
from memoryd.frameworks.binding import labels_of, scope_of


def id_of(op: GetOp | PutOp) -> str:
    """A key is unique only in its namespace, and may be longer than an id."""
    return hashlib.blake2b(json.dumps([*op.namespace, op.key]).encode(), digest_size=16).hexdigest()


def to_mutation(
    op: PutOp, texts: Sequence[str], vectors: Mapping[str, list[float]]
) -> Memory | Delete:
    if op.value is None or (op.ttl is not None and op.ttl <= 0):
        return Delete(id_of(op))
    own = [vectors[text] for text in texts] if vectors else []
    return Memory(
        "\n".join(texts),
        id=id_of(op),
        scope=scope_of(op.namespace),
        metadata=values.pack(op.value, key=op.key),
        ttl=None if op.ttl is None else timedelta(minutes=op.ttl),
        vector=own[0] if own else None,
        extra_vectors=own[1:],
    )


def item_fields(memory: Memory) -> dict[str, Any]:
    value, notes = values.unpack(dict(memory.metadata))
    return {
        "namespace": labels_of(memory.scope),
        "key": notes.get("key", memory.id),
        "value": value,
        "created_at": memory.create_time,
        "updated_at": memory.update_time,
    }
