"""A memoryd server with its default settings, through the Python client."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from benchmarks.corpus import Rows, Vectors
from benchmarks.servers import HOST, free_port, serving
from memoryd import Client, Memory

# The tags and lengths of a memory and its three fields.
_FRAME_BYTES = 10


class Memoryd:
    description = f"memoryd {version('memoryd')} server, over gRPC on loopback"
    _timeout = 60

    def __init__(self, folder: Path, flags: list[str]) -> None:
        port = free_port()
        memoryd = Path(sys.executable).with_name("memoryd")
        options = [f"--data={folder / 'data'}", f"--listen={HOST}:{port}", *flags]
        with ExitStack() as stack:
            stack.enter_context(serving([memoryd, "serve", *options], port, folder))
            self._client = stack.enter_context(Client(f"{HOST}:{port}", timeout=self._timeout))
            # Also connects, as making a collection does for the peers.
            if self.count():
                raise ValueError("The benchmark needs an empty store.")
            self._running = stack.pop_all()

    def store(self, batches: Sequence[Rows]) -> None:
        memories = (
            Memory(text, id=id, vector=vector)
            for rows in batches
            for id, text, vector in zip(rows.ids, rows.texts, rows.vectors, strict=True)
        )
        # The client cuts batches by bytes. The first one's size gives about as many as the peers'.
        first = batches[0]
        text_bytes = len("".join(first.ids + first.texts).encode())
        batch_bytes = first.vectors.nbytes + text_bytes + _FRAME_BYTES * len(first)
        self._client.upsert(memories, batch_bytes=batch_bytes)

    def count(self) -> int:
        return self._client.count()

    def search(self, vector: Vectors, limit: int) -> list[tuple[str, str]]:
        hits = self._client.search(vector=vector, limit=limit)
        return [(hit.memory.id, hit.memory.content) for hit in hits]

    def raise_effort(self) -> Iterator[str]:
        return iter(())

    def close(self) -> None:
        self._running.close()


class MemorydCalls(Memoryd):
    """With a short timeout, the client makes a Search call for each search, as raw stubs do."""

    description = f"{Memoryd.description}, with a call for each search"
    _timeout = 10
