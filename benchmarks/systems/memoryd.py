"""A memoryd server with its default settings, through the Python client or the raw stubs."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import grpc

from benchmarks.corpus import LIMIT, Hits, Query, Rows
from benchmarks.servers import memoryd_server
from benchmarks.systems import System
from memoryd import Client, Field, Filter, Memory
from memoryd.v1.memory_service_pb2 import SearchRequest, SearchResponse
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub

NAME = f"memoryd {version('memoryd')}"
# A first search may wait for a large index to be built.
_TIMEOUT_SECONDS = 600


def memories_of(rows: Rows) -> Iterator[Memory]:
    for id, text, vector, labels in zip(
        rows.ids, rows.texts, rows.vectors, rows.labels, strict=True
    ):
        yield Memory(text, id=id, vector=vector, metadata=labels)


def request_of(query: Query) -> SearchRequest:
    where = _filter(query)
    return SearchRequest(
        query=query.text,
        vector=query.vector.tolist(),
        filter=None if where is None else where.message,
        limit=LIMIT,
    )


def hits_of(pages: Iterable[SearchResponse]) -> Hits:
    return [(hit.memory.id, hit.memory.content) for page in pages for hit in page.hits]


@contextmanager
def watching(client: Client, filter: Filter | None = None) -> Iterator[Iterator[tuple[str, str]]]:
    """Each event's kind and id. They end after a minute, so that a lost one is not waited for."""
    with client.watch(filter) as watch:
        patience = threading.Timer(60, watch.cancel)
        patience.start()
        try:
            yield ((event.kind, event.id) for change in watch for event in change.events)
        finally:
            patience.cancel()


def _filter(query: Query) -> Filter | None:
    if not query.where:
        return None
    field, values = Field(f"metadata.{query.where.label}"), query.where.values
    return field.one_of(values) if values[1:] else field == values[0]


class ClientSearcher:
    def __init__(self, address: str) -> None:
        self.client = Client(address, timeout=_TIMEOUT_SECONDS)
        # Connects, as making a collection does for the peers.
        self.client.get("none")

    def search(self, query: Query) -> Hits:
        hits = self.client.search(
            query.text, vector=query.vector, filter=_filter(query), limit=LIMIT
        )
        return [(hit.memory.id, hit.memory.content) for hit in hits]

    def close(self) -> None:
        self.client.close()


class StubSearcher:
    def __init__(self, address: str) -> None:
        self._channel = grpc.insecure_channel(address)
        self._stub = MemoryServiceStub(self._channel)

    def search(self, query: Query, tenant: str = "") -> Hits:
        headers = (("x-tenant-id", tenant),) if tenant else None
        return hits_of(self._stub.Search(request_of(query), metadata=headers))

    def close(self) -> None:
        self._channel.close()


class Memoryd(ClientSearcher, System):
    description = f"{NAME} server, over gRPC on loopback, through the Python client"

    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.server = memoryd_server(folder, *flags)
        self.start()
        if self.count():
            self.close()
            raise ValueError("The benchmark needs an empty store.")

    def start(self) -> None:
        self.server.start()
        super().__init__(self.server.address)
        self.stub = StubSearcher(self.server.address)

    def add(self, rows: Rows) -> None:
        self.client.commit(memories_of(rows))

    def store(self, batches: Sequence[Rows]) -> None:
        self.client.upsert(chain.from_iterable(map(memories_of, batches)))

    def count(self) -> int:
        return self.client.count()

    def close(self) -> None:
        super().close()
        self.stub.close()
        self.server.stop()


class MemorydCalls(Memoryd):
    description = f"{NAME} server, over gRPC on loopback, with a raw stub's Search call each"

    def search(self, query: Query) -> Hits:
        return self.stub.search(query)
