"""qdrant-client's local mode, for tests. It is fed the messages that a server would get."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client import grpc as pb
from qdrant_client.conversions.conversion import GrpcToRest

from memoryd_server.indexes.qdrant import messages
from memoryd_server.indexes.qdrant.backend import (
    DENSE,
    SPARSE,
    Filter,
    HasId,
    Hit,
    IndexKind,
    Missing,
    Payload,
    Point,
    Search,
)


class Local:
    def __init__(self) -> None:
        self.client = QdrantClient(":memory:")
        # Local mode is not safe for threads.
        self._lock = threading.Lock()

    def name(self, size: int) -> str:
        return str(size)

    def sizes(self) -> list[int]:
        with self._lock:
            return [int(each.name) for each in self.client.get_collections().collections]

    def prepare(self, size: int, indexes: Mapping[str, IndexKind]) -> int:
        """Local mode has no payload indexes."""
        best = models.MultiVectorConfig(comparator=models.MultiVectorComparator.MAX_SIM)
        dense = models.VectorParams(
            size=size or 1, distance=models.Distance.DOT, multivector_config=best
        )
        with self._lock:
            if not self.client.collection_exists(self.name(size)):
                self.client.create_collection(
                    self.name(size),
                    vectors_config={DENSE: dense} if size else {},
                    sparse_vectors_config={SPARSE: models.SparseVectorParams()},
                )
        return 1

    def upsert(self, size: int, points: Sequence[Point], replacing: Filter | None) -> None:
        request = pb.UpsertPoints()
        for point in points:
            messages.put_point(request.points.add(), point)
        converted = list(map(GrpcToRest.convert_point_struct, request.points))
        # In older versions, the mode that only inserts also skips an id that was deleted.
        condition = _filter(replacing or Filter([HasId(())]))
        with self._using(size) as name:
            self.client.upsert(name, converted, update_filter=condition)

    def amend(self, size: int, where: Filter, payload: Payload) -> None:
        with self._using(size) as name:
            self.client.set_payload(name, payload, _filter(where))

    def delete(self, size: int, where: Filter) -> None:
        with self._using(size) as name:
            self.client.delete(name, _filter(where))

    def search(self, size: int, searches: Sequence[Search]) -> list[list[Hit]]:
        with self._using(size) as name:
            batches = self.client.query_batch_points(name, list(map(_request, searches)))
        return [[Hit(str(p.id), p.score, p.payload or {}) for p in b.points] for b in batches]

    def scroll(self, size: int, where: Filter, fields: Sequence[str], page: int) -> Iterator[Hit]:
        offset = None
        while True:
            with self._using(size) as name:
                found, offset = self.client.scroll(
                    name, _filter(where), page, offset=offset, with_payload=list(fields)
                )
            yield from (Hit(str(point.id), 0, point.payload or {}) for point in found)
            if offset is None:
                return

    def count(self, size: int, filters: Sequence[Filter]) -> list[int]:
        with self._using(size) as name:
            return [self.client.count(name, _filter(where)).count for where in filters]

    def facet(self, size: int, key: str, where: Filter, limit: int, exact: bool) -> dict[Any, int]:
        with self._using(size) as name:
            hits = self.client.facet(name, key, _filter(where), limit, exact).hits
        return {hit.value: hit.count for hit in hits}

    def check(self) -> None:
        pass

    def close(self) -> None:
        with self._lock:
            self.client.close()

    @contextmanager
    def _using(self, size: int) -> Iterator[str]:
        with self._lock:
            if not self.client.collection_exists(self.name(size)):
                raise Missing
            yield self.name(size)


def _filter(where: Filter) -> models.Filter:
    return GrpcToRest.convert_filter(messages.filter_of(where))


def _request(search: Search) -> models.QueryRequest:
    message = pb.QueryPoints()
    messages.put_search(message, search)
    return models.QueryRequest(
        query=GrpcToRest.convert_query(message.query) if message.HasField("query") else None,
        using=message.using or None,
        filter=GrpcToRest.convert_filter(message.filter),
        limit=search.limit,
        with_payload=list(search.fields) or False,
    )
