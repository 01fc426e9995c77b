"""Checks a memory, and fills in what its writer may leave out."""

import os
from collections.abc import Callable, Sequence
from typing import Any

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


_unused_ids: list[str] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unused_ids.clear)


def new_id() -> str:
    """They are drawn many at a time: a system call for each would starve the other threads."""
    while True:
        try:
            return _unused_ids.pop()
        except IndexError:
            _unused_ids.extend(os.urandom(16 * 256).hex(" ", 16).split())


def check_name(field: str, name: str, limit: int = limits.NAME_BYTES) -> None:
    if len(name.encode()) > limit:
        raise over_limit(field, limit, "bytes")


def _check_tags(field: str, tags: Sequence[str]) -> None:
    if len(tags) > limits.TAGS:
        raise over_limit(field, limits.TAGS, "tags")
    for tag in tags:
        if not tag:
            raise invalid(field, "must not hold an empty tag")
        check_name("a tag", tag)


def _check_importance(field: str, importance: float) -> None:
    if not 0 <= importance <= 1:
        raise invalid(field, f"must be from 0 to 1, not {importance}")


# Each runs only where its field is set.
_CHECKS: dict[str, Callable[[str, Any], None]] = {
    **dict.fromkeys(_NAMES, check_name),
    "content": lambda field, text: check_name(field, text, limits.CONTENT_BYTES),
    "tags": _check_tags,
    "importance": _check_importance,
    "metadata_json": lambda _, text: metadata.check(text),
    "create_time": times.check,
    "expire_time": times.check,
    "ttl": lambda _, ttl: usage.check_ttl(ttl),
    "usage": lambda _, given: usage.normalise(given),
}


def normalise(memory: Memory) -> None:
    """Checks each field but the vectors, which depend on the space, and sets the defaults."""
    for descriptor, value in memory.ListFields():
        if check := _CHECKS.get(descriptor.name):
            check(descriptor.name, value)
    scope = memory.scope
    memory.scope = scopes.normalise("scope", scope) if scope else scopes.ROOT
    if not memory.HasField("importance"):
        memory.importance = _IMPORTANCE.get(memory.kind, _OTHER_IMPORTANCE)


def check_whole(memory: Memory) -> None:
    """Checks a memory as it is about to be stored."""
    if not (memory.content or memory.vector or memory.metadata_json):
        raise invalid("content", "is empty, and there is no vector or metadata either")
    # All its other fields together cannot come to the limit.
    if memory.extra_vectors and memory.ByteSize() > limits.MEMORY_BYTES:
        raise over_limit("the memory, with its vectors,", limits.MEMORY_BYTES, "bytes")
