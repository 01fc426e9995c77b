"""Checks a memory, and fills in what its writer may leave out."""

import os

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.errors import invalid, over_limit
from memoryd_server.model import metadata, scopes, times, usage

_IMPORTANCE = {
    "identity": 1.0,
    "goal": 0.9,
    "decision": 0.8,
    "todo": 0.8,
    "preference": 0.7,
    "fact": 0.6,
    "event": 0.4,
    "observation": 0.3,
}
_OTHER_IMPORTANCE = 0.5
_NAMES = ("id", "kind", "source", "thread", "vector_model", "superseded_by")


def new_id() -> str:
    return os.urandom(16).hex()


def check_name(field: str, name: str, limit: int = limits.NAME_BYTES) -> None:
    if len(name.encode()) > limit:
        raise over_limit(field, limit, "bytes")


def normalise(memory: Memory) -> None:
    """Checks each field but the vectors, which depend on the space, and sets the defaults."""
    tags = memory.tags[:]
    names = "".join((memory.id, memory.kind, memory.source, memory.thread, *tags))
    if len((names + memory.vector_model + memory.superseded_by).encode()) > limits.NAME_BYTES:
        for field in _NAMES:
            check_name(field, getattr(memory, field))
        for tag in tags:
            check_name("a tag", tag)
    if len(tags) > limits.TAGS:
        raise over_limit("tags", limits.TAGS, "tags")
    if "" in tags:
        raise invalid("tags", "must not hold an empty tag")
    check_name("content", memory.content, limits.CONTENT_BYTES)

    scope = memory.scope
    memory.scope = scopes.normalise("scope", scope) if scope else scopes.ROOT
    if not memory.HasField("importance"):
        memory.importance = _IMPORTANCE.get(memory.kind, _OTHER_IMPORTANCE)
    elif not 0 <= memory.importance <= 1:
        raise invalid("importance", f"must be from 0 to 1, not {memory.importance}")
    if text := memory.metadata_json:
        metadata.check(text)
    if memory.HasField("create_time"):
        times.check("create_time", memory.create_time)
    if memory.HasField("expire_time"):
        times.check("expire_time", memory.expire_time)
    if memory.HasField("ttl"):
        usage.check_ttl(memory)
    if memory.HasField("usage"):
        usage.normalise(memory.usage)


def check_whole(memory: Memory) -> None:
    """Checks a memory as it is about to be stored."""
    if not (memory.content or memory.vector or memory.metadata_json):
        raise invalid("content", "is empty, and there is no vector or metadata either")
    if memory.ByteSize() > limits.MEMORY_BYTES:
        raise over_limit("the memory, with its vectors,", limits.MEMORY_BYTES, "bytes")
