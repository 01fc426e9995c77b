"""A few bytes of a commit can patch or revert a whole memory, over and over."""

from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.errors import over_limit


class Repeats:
    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._bytes = 0

    def count(self, memory: Memory) -> None:
        if memory.id in self._seen:
            self._bytes += memory.ByteSize()
            if self._bytes > limits.REPEATED_BYTES:
                raise over_limit("changing memories again", limits.REPEATED_BYTES, "bytes")
        self._seen.add(memory.id)
