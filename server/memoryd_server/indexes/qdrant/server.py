"""A Qdrant server or cluster, through qdrant-client's gRPC stubs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qdrant_client import grpc as pb

from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant import backend, messages
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.indexes.qdrant.backend import (
    Filter,
    Hit,
    IndexKind,
    Missing,
    Payload,
    Point,
    Search,
)
from memoryd_server.indexes.qdrant.connection import Connection
from memoryd_server.indexes.qdrant.messages import Message, filter_of

_POINTS_AT_ONCE = 512


class Server:
    """Writes go through a shard's leader, and return once every live replica has applied them.

    So a read may go to any one replica. One that was cut off fails the proof sent with the read.
    """

    def __init__(self, address: Address, api_key: str | None, store_identity: str) -> None:
        self._options = address.options
        self._prefix = f"{address.options.prefix}_{store_identity}_"
        self._connection = Connection(address, api_key)
        self._call = self._connection.call
        self._points = self._connection.points
        self._collections = self._connection.collections

    def name(self, size: int) -> str:
        return f"{self._prefix}{size}"

    def sizes(self) -> list[int]:
        listed = self._call(self._collections.List, pb.ListCollectionsRequest()).collections
        ends = (c.name[len(self._prefix) :] for c in listed if c.name.startswith(self._prefix))
        return [int(end) for end in ends if end.isdecimal()]

    def prepare(self, size: int, indexes: Mapping[str, IndexKind]) -> int:
        describe = pb.GetCollectionInfoRequest(collection_name=self.name(size))
        try:
            found = self._call(self._collections.Get, describe).result
        except Missing:
            self._create(size)
            found = self._call(self._collections.Get, describe).result
        for key, kind in indexes.items():
            if key not in found.payload_schema:
                self._write(self._points.CreateFieldIndex, size, _index(key, kind))
        return int(found.config.params.shard_number)

    def upsert(self, size: int, points: Sequence[Point], replacing: Filter | None) -> None:
        for start in range(0, len(points), _POINTS_AT_ONCE):
            if replacing is None:
                request = pb.UpsertPoints(update_mode=pb.UpdateMode.InsertOnly)
            else:
                request = pb.UpsertPoints(update_filter=filter_of(replacing))
            for point in points[start : start + _POINTS_AT_ONCE]:
                messages.put_point(request.points.add(), point)
            self._write(self._points.Upsert, size, request)

    def amend(self, size: int, where: Filter, payload: Payload) -> None:
        request = pb.SetPayloadPoints(points_selector=pb.PointsSelector(filter=filter_of(where)))
        messages.put_payload(request.payload, payload)
        self._write(self._points.SetPayload, size, request)

    def delete(self, size: int, where: Filter) -> None:
        request = pb.DeletePoints(points=pb.PointsSelector(filter=filter_of(where)))
        self._write(self._points.Delete, size, request)

    def search(self, size: int, searches: Sequence[Search]) -> list[list[Hit]]:
        name = self.name(size)
        request = pb.QueryBatchPoints(collection_name=name)
        for search in searches:
            messages.put_search(request.query_points.add(collection_name=name), search)
        batches = self._call(self._points.QueryBatch, request).result
        if len(batches) != len(searches):
            # As happens while another replica is creating the collection.
            raise Unavailable("Qdrant left a search unanswered")
        return [[messages.hit_of(hit, hit.score) for hit in batch.result] for batch in batches]

    def scroll(self, size: int, where: Filter, fields: Sequence[str], page: int) -> Iterator[Hit]:
        name = self.name(size)
        request = pb.ScrollPoints(collection_name=name, filter=filter_of(where), limit=page)
        messages.put_fields(request.with_payload, fields)
        while True:
            response = self._call(self._points.Scroll, request)
            yield from (messages.hit_of(point, 0) for point in response.result)
            if not response.HasField("next_page_offset"):
                return
            request.offset.CopyFrom(response.next_page_offset)

    def count(self, size: int, filters: Sequence[Filter]) -> list[int]:
        requests = [
            pb.CountPoints(collection_name=self.name(size), filter=filter_of(where), exact=True)
            for where in filters
        ]
        answers = self._connection.call_each(self._points.Count, requests)
        return [answer.result.count for answer in answers]

    def facet(self, size: int, key: str, where: Filter, limit: int, exact: bool) -> dict[Any, int]:
        request = pb.FacetCounts(collection_name=self.name(size), key=key, limit=limit, exact=exact)
        if where != Filter():
            request.filter.CopyFrom(filter_of(where))
        hits = self._call(self._points.Facet, request).hits
        return {getattr(hit.value, hit.value.WhichOneof("variant")): hit.count for hit in hits}

    def check(self) -> None:
        self._connection.check()

    def close(self) -> None:
        self._connection.close()

    def _create(self, size: int) -> None:
        request = pb.CreateCollection(
            collection_name=self.name(size),
            shard_number=self._options.shards,
            replication_factor=self._options.replicas,
            write_consistency_factor=self._options.replicas // 2 + 1,
            hnsw_config=pb.HnswConfigDiff(
                m=0,
                payload_m=backend.GRAPH_LINKS,
                ef_construct=backend.GRAPH_BUILD_BEAM,
                full_scan_threshold=backend.EXACT_KIB,
            ),
            # Its limits on filters and result sizes are below ours.
            strict_mode_config=pb.StrictModeConfig(enabled=False),
        )
        request.sparse_vectors_config.map.get_or_create(backend.SPARSE)
        if size:
            vectors = request.vectors_config.params_map.map[backend.DENSE]
            vectors.size, vectors.distance = size, pb.Distance.Dot
            vectors.multivector_config.comparator = pb.MultiVectorComparator.MaxSim
        try:
            self._call(self._collections.Create, request)
        except Unavailable:
            # Another replica may have come first.
            if size not in self.sizes():
                raise

    def _write(self, method: Any, size: int, request: Message) -> None:
        request.collection_name, request.wait = self.name(size), True
        request.ordering.type = pb.WriteOrderingType.Medium
        if self._call(method, request).result.status != pb.UpdateStatus.Completed:
            raise Unavailable("Qdrant did not finish a write in time")


def _index(key: str, kind: IndexKind) -> Message:
    request = pb.CreateFieldIndexCollection(field_name=key)
    if kind == "partition":
        request.field_type = pb.FieldType.FieldTypeKeyword
        request.field_index_params.keyword_index_params.is_tenant = True
    else:
        request.field_type = pb.FieldType.FieldTypeInteger
        params = request.field_index_params.integer_index_params
        params.lookup, params.range, params.enable_hnsw = kind == "lookup", kind == "range", False
    return request
