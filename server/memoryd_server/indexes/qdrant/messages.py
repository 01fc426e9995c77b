"""The backend's values as Qdrant's gRPC messages, and back.

Messages are filled in place: building one from parts copies each part at every level.
"""

from collections.abc import Sequence
from typing import Any

from qdrant_client import grpc as pb

from memoryd_server.indexes.qdrant import backend
from memoryd_server.indexes.qdrant.backend import (
    DENSE,
    SPARSE,
    Between,
    Descending,
    Filter,
    HasId,
    Hit,
    Match,
    Nested,
    Payload,
    Point,
    Search,
    Sparse,
)

# qdrant-client's generated messages have no types.
Message = Any


def filter_of(where: Filter) -> Message:
    message = pb.Filter()
    _put_filter(message, where)
    return message


def put_point(message: Message, point: Point) -> None:
    message.id.uuid = point.id
    put_payload(message.payload, point.payload)
    message.vectors.vectors.SetInParent()
    vectors = message.vectors.vectors.vectors
    if point.windows is not None:
        for window in point.windows:
            vectors[DENSE].multi_dense.vectors.add(data=window.tolist())
    if point.words is not None:
        _put_sparse(vectors[SPARSE].sparse, point.words)


def put_payload(fields: Message, payload: Payload) -> None:
    for key, value in payload.items():
        _put_value(fields[key], value)


def put_search(message: Message, search: Search) -> None:
    _put_filter(message.filter, search.filter)
    message.limit = search.limit
    put_fields(message.with_payload, search.fields)
    order = search.order
    if isinstance(order, Sparse):
        message.using = SPARSE
        _put_sparse(message.query.nearest.sparse, order)
    elif isinstance(order, Descending):
        message.query.order_by.key = order.key
        message.query.order_by.direction = pb.Direction.Desc
        if order.start is not None:
            message.query.order_by.start_from.integer = order.start
    elif order is not None:
        message.using = DENSE
        message.query.nearest.multi_dense.vectors.add(data=order.tolist())
        message.params.hnsw_ef = search.beam
        message.params.acorn.enable = True


def put_fields(selector: Message, fields: Sequence[str]) -> None:
    if fields:
        selector.include.fields.extend(fields)
    else:
        selector.enable = False


def hit_of(point: Message, score: float) -> Hit:
    return Hit(point.id.uuid, score, _payload_of(point.payload) if point.payload else {})


def _payload_of(fields: Message) -> Payload:
    """The index reads back only integers, text, and objects of those."""
    payload = {}
    for key, value in fields.items():
        kind = value.WhichOneof("kind")
        plain = kind != "struct_value"
        payload[key] = getattr(value, kind) if plain else _payload_of(value.struct_value.fields)
    return payload


def _put_sparse(message: Message, vector: Sparse) -> None:
    message.indices.extend(vector.indices)
    message.values.extend(vector.values)


def _put_value(message: Message, value: Any) -> None:
    if isinstance(value, int):
        message.integer_value = value
    elif isinstance(value, str):
        message.string_value = value
    elif isinstance(value, list):
        message.list_value.SetInParent()
        add = message.list_value.values.add
        for element in value:
            _put_value(add(), element)
    else:
        message.struct_value.SetInParent()
        put_payload(message.struct_value.fields, value)


def _put_filter(message: Message, where: Filter) -> None:
    message.SetInParent()
    for clause in Filter.__struct_fields__:
        for condition in getattr(where, clause):
            _put_condition(getattr(message, clause).add(), condition)


def _put_condition(message: Message, condition: backend.Condition) -> None:
    match condition:
        case Match(key, values):
            message.field.key = key
            if isinstance(values[0], str):
                message.field.match.keywords.strings.extend(values)
            else:
                message.field.match.integers.integers.extend(values)
        case Between(key, low, high):
            message.field.key = key
            if low is not None:
                message.field.range.gte = low
            if high is not None:
                message.field.range.lte = high
        case HasId(ids):
            message.has_id.SetInParent()
            for id_ in ids:
                message.has_id.has_id.add(uuid=id_)
        case Nested(key, inner):
            message.nested.key = key
            _put_filter(message.nested.filter, inner)
        case Filter():
            _put_filter(message.filter, condition)
