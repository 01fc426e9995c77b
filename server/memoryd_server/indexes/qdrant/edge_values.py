"""The backend's values as Qdrant Edge's."""

from typing import Any

import qdrant_edge as edge

from memoryd_server.indexes.qdrant import backend
from memoryd_server.indexes.qdrant.backend import (
    DENSE,
    SPARSE,
    Between,
    Descending,
    Filter,
    HasId,
    IndexKind,
    Match,
    Nested,
    Point,
    Search,
    Sparse,
)


def config(size: int) -> edge.EdgeConfig:
    best = edge.MultiVectorConfig(edge.MultiVectorComparator.MaxSim)
    dense = edge.EdgeVectorParams(size, edge.Distance.Dot, multivector_config=best)
    return edge.EdgeConfig(
        vectors={DENSE: dense} if size else None,
        sparse_vectors={SPARSE: edge.EdgeSparseVectorParams()},
        hnsw_config=edge.HnswIndexConfig(
            0, backend.GRAPH_BUILD_BEAM, backend.EXACT_KIB, payload_m=backend.GRAPH_LINKS
        ),
        # Markers follow their points through the log, so a crash cannot leave one ahead of them.
        wal_enabled=True,
    )


def index(kind: IndexKind) -> edge.KeywordIndexParams | edge.IntegerIndexParams:
    if kind == "partition":
        return edge.KeywordIndexParams(is_tenant=True)
    return edge.IntegerIndexParams(kind == "lookup", kind == "range", enable_hnsw=False)


def point(given: Point) -> edge.Point:
    vectors: dict[str, Any] = {}
    if given.windows is not None:
        vectors[DENSE] = given.windows.tolist()
    if given.words is not None:
        vectors[SPARSE] = edge.SparseVector(given.words.indices, given.words.values)
    return edge.Point(given.id, vectors, given.payload)


def request(search: Search) -> edge.QueryRequest:
    order, params = search.order, None
    query: edge.Query | edge.OrderBy | None = None
    if isinstance(order, Sparse):
        query = edge.Query.Nearest(edge.SparseVector(order.indices, order.values), SPARSE)
    elif isinstance(order, Descending):
        query = edge.OrderBy(order.key, edge.Direction.Desc, order.start)
    elif order is not None:
        query = edge.Query.Nearest([order.tolist()], DENSE)
        params = edge.SearchParams(search.beam, acorn=edge.AcornSearchParams(True))
    return edge.QueryRequest(
        search.limit,
        query=query,
        filter=filter_of(search.filter),
        params=params,
        with_payload=list(search.fields) or False,
    )


def filter_of(where: Filter) -> edge.Filter:
    return edge.Filter(
        must=list(map(_condition, where.must)) or None,
        should=list(map(_condition, where.should)) or None,
        must_not=list(map(_condition, where.must_not)) or None,
    )


def _condition(condition: backend.Condition) -> Any:
    match condition:
        case Match(key, values):
            return edge.FieldCondition(key, match=edge.MatchAny(values))
        case Between(key, low, high):
            return edge.FieldCondition(key, range=edge.RangeFloat(gte=low, lte=high))
        case HasId(ids):
            return edge.HasIdCondition(set(ids))
        case Nested(key, inner):
            return edge.NestedCondition(key, filter_of(inner))
        case Filter():
            return filter_of(condition)
