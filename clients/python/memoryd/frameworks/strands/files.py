"""Bytes by key. Each key is one memory, so that a write is atomic and the server can search it.

A short text is the memory's content. Any other value is an artifact that the memory names, and
that is never overwritten.
"""

from collections.abc import Iterator
from contextlib import suppress
from posixpath import split, splitext

from memoryd import (
    Client,
    ConflictError,
    DataLossError,
    Delete,
    Field,
    InvalidArgumentError,
    Memory,
    MemorydError,
    NotFoundError,
    PermissionDeniedError,
    in_scope,
)

# No escaped label is this, so a MemorydStore in the same space never sees these memories.
_ROOT = "/%storage/"
# Listing keys reads their memories, which this keeps small.
_TEXT_BYTES = 64 * 1024
_ARTIFACT = "artifact"
_LAST_CHARACTER = "\U0010ffff"


def to_memory(client: Client, key: str, data: bytes) -> Memory:
    """Uploads the artifact, if the value needs one."""
    text = data[:_TEXT_BYTES].decode(errors="replace")
    memory = Memory(_heading(key) + text, id=key, scope=_ROOT + split(key)[0], pinned=True)
    if len(data) > _TEXT_BYTES or text.encode() != data:
        memory.metadata[_ARTIFACT] = client.put_artifact(data).key
    return memory


def write(client: Client, key: str, data: bytes) -> None:
    memory = to_memory(client, key, data)
    try:
        old = _replace(client, key, memory)
    except MemorydError as error:
        # After any other failure the memory may be stored, and need its artifact.
        refused = isinstance(error, (InvalidArgumentError, PermissionDeniedError))
        if refused or error.reason == "QUOTA_EXCEEDED":
            _drop_artifact(client, memory)
        raise
    _drop_artifact(client, old)


def delete(client: Client, key: str) -> None:
    _drop_artifact(client, _replace(client, key))


def read(client: Client, key: str) -> bytes | None:
    missed = None
    while memory := client.get(key):
        if (data := _inline(memory)) is not None:
            return data
        if memory.metadata[_ARTIFACT] == missed:
            raise DataLossError(f"the artifact that holds {key!r:.60} has been erased")
        missed = memory.metadata[_ARTIFACT]
        # A write may have replaced it since the memory was read.
        with suppress(NotFoundError, ConflictError):
            return client.get_artifact(missed)
    return None


def keys(client: Client, prefix: str) -> list[str]:
    folder, partial = split(prefix)
    selection = in_scope(_ROOT + folder)
    if partial:
        selection &= (Field("id") >= prefix) & (Field("id") <= prefix + _LAST_CHARACTER * 256)
    return sorted(memory.id for memory in client.list(selection))


def search(
    client: Client, folder: str, query: str, limit: int
) -> Iterator[tuple[str, float, bytes | None]]:
    """Each match's key and score, and its value if that is a short text."""
    hits = client.search(query, mode="keyword", filter=in_scope(_ROOT + folder), limit=limit)
    return ((hit.memory.id, hit.score, _inline(hit.memory)) for hit in hits)


def _replace(client: Client, key: str, *new: Memory) -> Memory | None:
    """Returns the old memory. The revision makes sure that it is the one that was replaced."""
    while (old := client.get(key)) or new:
        with suppress(ConflictError):
            # Deleting first keeps a value that is written at every turn from piling up versions.
            client.commit([Delete(key, old.revision if old else 0), *new])
            return old
    return None


def _drop_artifact(client: Client, memory: Memory | None) -> None:
    if memory and _ARTIFACT in memory.metadata:
        client.delete_artifacts(memory.metadata[_ARTIFACT])


def _heading(key: str) -> str:
    """Strands searches keys too. The folders are left out, as a view does not know its own."""
    return splitext(split(key)[1])[0] + "\n"


def _inline(memory: Memory) -> bytes | None:
    if _ARTIFACT in memory.metadata:
        return None
    return memory.content.removeprefix(_heading(memory.id)).encode()
