"""A memory as a plain object, and its conversion to and from the wire."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, TypedDict

from memoryd.arguments import build, listed
from memoryd.errors import invalid
from memoryd.times import decode_time, encode_duration, encode_time, format_time
from memoryd.usage import Usage, decode_usage, encode_usage
from memoryd.v1 import memory_pb2
from memoryd.vectors import Vector, encode_vector


class _Omitted(str):
    __slots__ = ()


# The content of a hit's memory that came without it. It reads as "", and no write takes it.
OMITTED: str = _Omitted()


@dataclass(slots=True)
class Memory:
    """One thing remembered. memory.proto describes each field.

    `update_time`, `revision`, `version` and `updated_by` are set by the server, and ignored in a
    write. So is `usage`, unless the memory is new. It is None until the memory has been used.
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
    ttl: timedelta | None = None
    pinned: bool = False
    forgotten: bool = False
    superseded_by: str = ""
    version: int = 0
    updated_by: str = ""
    usage: Usage | None = None


class MemoryFields(TypedDict, total=False):
    """The keywords that `add`, `update` and `supersede` share."""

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
    ttl: timedelta | str | None
    pinned: bool


MemoryLike = Memory | Mapping[str, Any]
FIELD_NAMES = tuple(each.name for each in fields(Memory))

# The server has checked the text, so the rest of what `json.loads` does is spared.
_from_json = json.JSONDecoder().raw_decode

_VECTOR = memory_pb2.Memory.VECTOR_FIELD_NUMBER
_VALUES = memory_pb2.Vector.VALUES_FIELD_NUMBER


def encode_memory(memory: MemoryLike) -> memory_pb2.Memory:
    if not isinstance(memory, Memory):
        memory = _from_mapping(memory)
    if type(memory.content) is _Omitted:
        raise invalid("the memory", "came without its content: get it first")
    if memory.importance is True or memory.importance is False:
        raise invalid("importance", "must be a number from 0 to 1")
    tags, metadata, extra_vectors = memory.tags, memory.metadata, memory.extra_vectors
    message = build(
        memory_pb2.Memory,
        id=memory.id,
        content=memory.content,
        scope=memory.scope,
        tags=(tags if type(tags) is list or tags is None else listed("tags", tags)) or None,
        kind=memory.kind or None,
        importance=memory.importance,
        metadata_json=None if metadata == {} else encode_object("metadata", metadata),
        source=memory.source,
        thread=memory.thread,
    )
    if (
        memory.vector_model
        or memory.vector_digest
        or memory.ttl is not None
        or memory.pinned
        or memory.forgotten
        or memory.superseded_by
        or memory.usage is not None
    ):
        message.MergeFrom(_encode_rare_fields(memory))
    if memory.create_time is not None:
        encode_time("create_time", memory.create_time, message.create_time)
    if memory.expire_time is not None:
        encode_time("expire_time", memory.expire_time, message.expire_time)
    if memory.vector is not None:
        encode_vector("vector", memory.vector, message, _VECTOR)
    if extra_vectors is not None and (type(extra_vectors) is not list or extra_vectors):
        for vector in listed("extra_vectors", extra_vectors):
            encode_vector("extra_vectors", vector, message.extra_vectors.add(), _VALUES)
    return message


def decode_memory(message: memory_pb2.Memory, with_vectors: bool) -> Memory:
    # Matching two dozen keywords to parameters would cost as much as reading the fields.
    memory = object.__new__(Memory)
    has = message.HasField
    memory.content = message.content
    memory.id = message.id
    memory.scope = message.scope
    memory.tags = message.tags[:]
    memory.kind = message.kind
    memory.importance = message.importance
    memory.metadata = _from_json(text.lstrip())[0] if (text := message.metadata_json) else {}
    memory.source = message.source
    memory.thread = message.thread
    created, updated = message.create_time, message.update_time
    memory.create_time = memory.update_time = decode_time(created)
    if created.nanos != updated.nanos or created.seconds != updated.seconds:
        memory.update_time = decode_time(updated)
    memory.expire_time = decode_time(message.expire_time) if has("expire_time") else None
    memory.revision = message.revision
    memory.vector = message.vector[:] or None if with_vectors else None
    memory.extra_vectors = [v.values[:] for v in message.extra_vectors] if with_vectors else []
    memory.vector_model = message.vector_model
    memory.vector_digest = message.vector_digest
    memory.ttl = message.ttl.ToTimedelta() if has("ttl") else None
    memory.pinned = message.pinned
    memory.forgotten = message.forgotten
    memory.superseded_by = message.superseded_by
    memory.version = message.version
    memory.updated_by = message.updated_by
    memory.usage = decode_usage(message.usage) if has("usage") else None
    return memory


def _encode_rare_fields(memory: Memory) -> memory_pb2.Memory:
    return build(
        memory_pb2.Memory,
        vector_model=memory.vector_model or None,
        vector_digest=memory.vector_digest or None,
        ttl=encode_duration("ttl", memory.ttl),
        pinned=memory.pinned,
        forgotten=memory.forgotten,
        superseded_by=memory.superseded_by,
        usage=None if memory.usage is None else encode_usage(memory.usage),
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


def encode_object(name: str, value: Mapping[str, Any] | None) -> str | None:
    if value is None:
        return None
    try:
        text = _to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise invalid(name, f"is not JSON: {error}") from None
    if text[0] != "{":
        raise invalid(name, f"must be an object, not {text:.60}")
    return text
