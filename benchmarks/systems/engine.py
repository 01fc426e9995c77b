"""memoryd's engine with its default settings, in the caller's process."""

from contextlib import ExitStack
from pathlib import Path

from benchmarks.corpus import Hits, Query, Rows
from benchmarks.systems import System
from benchmarks.systems.memoryd import NAME, hits_of, memories_of, request_of
from memoryd.memories import encode_memory
from memoryd.v1.memory_service_pb2 import DescribeRequest, UpsertRequest
from memoryd_server import factory, logs
from memoryd_server.model.callers import Caller
from memoryd_server.settings import Settings

_CALLER = Caller("default")


class MemorydEngine(System):
    description = f"{NAME} engine, in process: no network hop"

    def __init__(self, folder: Path, flags: list[str]) -> None:
        if flags:
            raise ValueError("memoryd-engine takes no flags.")
        logs.configure("warning", "text")
        self._running = ExitStack()
        self._engine = self._running.enter_context(factory.engine(Settings(folder)))

    def add(self, rows: Rows) -> None:
        request = UpsertRequest(memories=map(encode_memory, memories_of(rows)))
        self._engine.writes.upsert(_CALLER, request).commit()

    def count(self) -> int:
        return self._engine.reads.describe(_CALLER, DescribeRequest()).count

    def search(self, query: Query) -> Hits:
        return hits_of(self._engine.search.pages(_CALLER, request_of(query)))

    def close(self) -> None:
        self._running.close()
