"""The JSON array that Strands' own memory store reads."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from memoryd import Memory


def print_strands_file(memories: Iterable[Memory]) -> None:
    """The file cannot say that a memory is hidden, so those are left out, as are textless ones."""
    write = sys.stdout.buffer.write
    separator = b"\n"
    write(b"[")
    for memory in memories:
        if memory.content.strip() and not (memory.forgotten or memory.superseded_by):
            write(separator + json.dumps(_record(memory), ensure_ascii=False).encode())
            separator = b",\n"
    write(b"\n]\n")


def _record(memory: Memory) -> dict[str, Any]:
    assert memory.create_time
    created = memory.create_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    record = {"id": memory.id, "content": memory.content, "createdAt": created}
    return {**record, "metadata": memory.metadata} if memory.metadata else record
