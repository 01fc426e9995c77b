"""A memory as a plain object, and its conversion to and from the wire."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime
from typing import Any, TypedDict

from memoryd.errors import build, invalid, listed
from memoryd.times import decode_time, encode_time, format_time
from memoryd.v1 import memory_pb2
from memoryd.vectors import Vector, encode_vector


@dataclass(slots=True)
class Memory:
    """One thing remembered. memory.proto describes each field.

    `update_time` and `revision` are set by the server, and ignored in a write.
    """

    content: str = ""
    _: KW_ONLY
    id: str = ""
    scope: str = ""
    tags: Sequence[str] = field(default_factory=list)
    kind: str = ""
    importance: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    source: str = ""
    thread: str = ""
    create_time: datetime | None = None
    update_time: datetime | None = None
    expire_time: datetime | None = None
    revision: int = 0
    vector: Vector | None = None
    extra_vectors: Sequence[Vector] = field(default_factory=list)
    vector_model: str = ""
    vector_digest: str = ""


class MemoryFields(TypedDict, total=False):
    """The keywords that `add` and `update` share."""

    scope: str
    tags: Sequence[str]
    kind: str
    importance: float | None
    metadata: Mapping[str, Any]
    source: str
    thread: str
    create_time: datetime | str | None
    expire_time: datetime | str | None
    vector: Vector | None
    extra_vectors: Sequence[Vector]


MemoryLike = Memory | Mapping[str, Any]
FIELD_NAMES = tuple(each.name for each in fields(Memory))

_VECTOR = memory_pb2.Memory.VECTOR_FIELD_NUMBER
_VALUES = memory_pb2.Vector.VALUES_FIELD_NUMBER


def encode_memory(memory: MemoryLike) -> memory_pb2.Memory:
    if not isinstance(memory, Memory):
        memory = _from_mapping(memory)
    if memory.importance is True or memory.importance is False:
        raise invalid("importance", "must be a number from 0 to 1")
    message = build(
        memory_pb2.Memory,
        id=memory.id,
        content=memory.content,
        scope=memory.scope,
        tags=None if memory.tags is None else listed("tags", memory.tags) or None,
        kind=memory.kind or None,
        importance=memory.importance,
        metadata_json=_encode_metadata(memory.metadata),
        source=memory.source,
        thread=memory.thread,
        vector_model=memory.vector_model or None,
        vector_digest=memory.vector_digest or None,
    )
    if memory.create_time is not None:
        encode_time("create_time", memory.create_time, message.create_time)
    if memory.expire_time is not None:
        encode_time("expire_time", memory.expire_time, message.expire_time)
    if memory.vector is not None:
        encode_vector("vector", memory.vector, message, _VECTOR)
    if memory.extra_vectors is not None:
        for vector in listed("extra_vectors", memory.extra_vectors):
            encode_vector("extra_vectors", vector, message.extra_vectors.add(), _VALUES)
    return message


def decode_memory(message: memory_pb2.Memory, with_vectors: bool) -> Memory:
    metadata_json = message.metadata_json
    return Memory(
        message.content,
        id=message.id,
        scope=message.scope,
        tags=message.tags[:],
        kind=message.kind,
        importance=message.importance,
        metadata=json.loads(metadata_json) if metadata_json else {},
        source=message.source,
        thread=message.thread,
        create_time=decode_time(message.create_time),
        update_time=decode_time(message.update_time),
        expire_time=decode_time(message.expire_time) if message.HasField("expire_time") else None,
        revision=message.revision,
        vector=message.vector[:] or None if with_vectors else None,
        extra_vectors=[each.values[:] for each in message.extra_vectors] if with_vectors else [],
        vector_model=message.vector_model,
        vector_digest=message.vector_digest,
    )


def _from_mapping(values: Mapping[str, Any]) -> Memory:
    try:
        return Memory(**values)
    except TypeError:
        if not isinstance(values, Mapping):
            raise invalid("a memory", f"must be a Memory or a dict, not {values!r:.60}") from None
        unknown = next(name for name in values if name not in FIELD_NAMES)
        raise invalid(f"{unknown!r:.60}", "is not a field of a memory; use metadata") from None


def _as_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


_to_json = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json
).encode


def _encode_metadata(metadata: Mapping[str, Any] | None) -> str | None:
    if metadata is None or metadata == {}:
        return None
    try:
        text = _to_json(metadata)
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid("metadata", f"is not JSON: {error}") from None
    if text[0] != "{":
        raise invalid("metadata", f"must be an object, not {text:.60}")
    return text
