"""Threads. Their memories are in order of create_time, and then of arrival."""

import xxhash

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.model import times
from memoryd_server.model.records import Record

# A memory's place in its thread: the thread, its create_time and its key.
Spot = tuple[int, int, int]


def of(memory: Memory) -> int:
    """A positive 63-bit number, or 0 outside a thread. A thread never spans two scopes."""
    if not (thread := memory.thread):
        return 0
    return xxhash.xxh3_64_intdigest(f"{len(thread)} {thread}{memory.scope}".encode()) >> 1 | 1


def spot(record: Record) -> Spot:
    return of(record.memory), times.created(record.memory), record.key
