"""Qdrant Edge, in the caller's process.

Set up as https://qdrant.tech/documentation/edge/edge-quickstart describes.
"""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import qdrant_edge as edge

from benchmarks.corpus import LABELS, LIMIT, Hits, Query, Rows
from benchmarks.systems import System


class Edge(System):
    description = f"Qdrant Edge {version('qdrant-edge-py')}, in process: no network hop"
    efforts = tuple(
        f"hnsw_ef={ef}" for ef in (24, 32, 48, 64, 80, 96, 112, 128, 160, 200, 256, 384, 512, 1024)
    )

    def __init__(self, folder: Path, flags: list[str]) -> None:
        if flags:
            raise ValueError("qdrant-edge takes no flags.")
        self._folder = folder
        self._shard: edge.EdgeShard | None = None
        self._params: edge.SearchParams | None = None

    def add(self, rows: Rows) -> None:
        self._upsert(rows)
        self._shard.flush()

    def store(self, batches: Sequence[Rows]) -> None:
        vectors = edge.EdgeVectorParams(batches[0].vectors.shape[1], edge.Distance.Cosine)
        self._shard = edge.EdgeShard.create(str(self._folder), edge.EdgeConfig(vectors))
        # They come first, so that the graph gets its extra links for each value.
        for label in LABELS:
            schema = edge.PayloadSchemaType.Integer
            self._shard.update(edge.UpdateOperation.create_field_index(label, schema))
        for rows in batches:
            self._upsert(rows)
        self._shard.optimize()
        self._shard.flush()
        info = self._shard.info()
        self.description += f". {info.indexed_vectors_count:,} vectors are in its graph"

    def count(self) -> int:
        return self._shard.count(edge.CountRequest(exact=True))

    def search(self, query: Query) -> Hits:
        where = None
        if query.where:
            label, values = query.where
            match = edge.MatchAny(values) if values[1:] else edge.MatchValue(values[0])
            where = edge.Filter([edge.FieldCondition(label, match)])
        request = edge.QueryRequest(
            LIMIT,
            query=edge.Query.Nearest(query.vector.tolist()),
            filter=where,
            params=self._params,
            with_payload=True,
            with_vector=False,
        )
        return [(str(hit.id), hit.payload["text"]) for hit in self._shard.query(request)]

    def set_effort(self, effort: str) -> None:
        self._params = edge.SearchParams(int(effort.partition("=")[2])) if effort else None

    def close(self) -> None:
        if self._shard:
            self._shard.close()

    def _upsert(self, rows: Rows) -> None:
        columns = zip(rows.ids, rows.vectors.tolist(), rows.texts, rows.labels, strict=True)
        points = [edge.Point(id, v, {"text": text, **labels}) for id, v, text, labels in columns]
        self._shard.update(edge.UpdateOperation.upsert_points(points))
