"""A Chroma server, through its Python client.

Set up as https://docs.trychroma.com/docs/collections/configure describes.
"""

import sys
from pathlib import Path

import chromadb

from benchmarks.corpus import LIMIT, Hits, Query, Rows
from benchmarks.servers import HOST, Server
from benchmarks.systems import System

_DEFAULT_EF = 100


class Searcher:
    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        settings = chromadb.Settings(anonymized_telemetry=False)
        self._client = chromadb.HttpClient(host, int(port), settings=settings)
        self._collection = self._client.get_or_create_collection(
            "memories", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )

    def search(self, query: Query) -> Hits:
        where = None
        if query.where:
            label, values = query.where
            where = {label: {"$in": values} if values[1:] else values[0]}
        found = self._collection.query(
            [query.vector], n_results=LIMIT, where=where, include=["documents", "distances"]
        )
        return list(zip(found["ids"][0], found["documents"][0], strict=True))

    def close(self) -> None:
        self._client.close()


class Chroma(Searcher, System):
    description = f"Chroma {chromadb.__version__} server, over HTTP on loopback"
    efforts = tuple(f"ef_search={ef}" for ef in (40, 60, 80, 100, 120, 150, 200, 300, 500, 800))

    def __init__(self, folder: Path, flags: list[str]) -> None:
        options = [f"--path={folder / 'data'}", f"--host={HOST}", "--port={port}", *flags]
        self._ef_search = _DEFAULT_EF
        self.server = Server([Path(sys.executable).with_name("chroma"), "run", *options], folder)
        self._start()

    def add(self, rows: Rows) -> None:
        self._collection.add(rows.ids, rows.vectors, rows.labels, rows.texts)

    def count(self) -> int:
        return self._collection.count()

    def set_effort(self, effort: str) -> None:
        ef_search = int(effort.partition("=")[2] or _DEFAULT_EF)
        if ef_search != self._ef_search:
            self._ef_search = ef_search
            self._collection.modify(configuration={"hnsw": {"ef_search": ef_search}})
            # The server reads ef_search only when it loads the index.
            self.close()
            self._start()

    def close(self) -> None:
        super().close()
        self.server.stop()

    def _start(self) -> None:
        self.server.start()
        super().__init__(self.server.address)
