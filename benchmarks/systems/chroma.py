"""A Chroma server, through its Python client.

Set up as https://docs.trychroma.com/docs/collections/configure describes.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import chromadb

from benchmarks.corpus import Rows, Vectors
from benchmarks.servers import HOST, free_port, serving

# The default is 100.
_EF_SEARCH = (125, 150, 175, 200, 250, 300, 400, 600, 800, 1200, 1600)


class Chroma:
    description = f"Chroma {chromadb.__version__} server, over HTTP on loopback"

    def __init__(self, folder: Path, flags: list[str]) -> None:
        self._folder = folder
        self._flags = flags
        self._start()

    def store(self, batches: Sequence[Rows]) -> None:
        for rows in batches:
            self._collection.add(ids=rows.ids, documents=rows.texts, embeddings=rows.vectors)

    def count(self) -> int:
        return self._collection.count()

    def search(self, vector: Vectors, limit: int) -> list[tuple[str, str]]:
        found = self._collection.query(
            query_embeddings=[vector], n_results=limit, include=["documents", "distances"]
        )
        return list(zip(found["ids"][0], found["documents"][0], strict=True))

    def raise_effort(self) -> Iterator[str]:
        for ef_search in _EF_SEARCH:
            self._collection.modify(configuration={"hnsw": {"ef_search": ef_search}})
            # The server reads ef_search only when it loads the index.
            self.close()
            self._start()
            yield f"ef_search={ef_search}"

    def close(self) -> None:
        self._running.close()

    def _start(self) -> None:
        port = free_port()
        chroma = Path(sys.executable).with_name("chroma")
        options = [f"--path={self._folder / 'data'}", f"--host={HOST}", f"--port={port}"]
        with ExitStack() as stack:
            stack.enter_context(
                serving([chroma, "run", *options, *self._flags], port, self._folder)
            )
            settings = chromadb.Settings(anonymized_telemetry=False)
            client = chromadb.HttpClient(HOST, port, settings=settings)
            self._collection = client.get_or_create_collection(
                "memories", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
            )
            self._running = stack.pop_all()
