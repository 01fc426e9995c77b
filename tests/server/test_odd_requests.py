"""Random requests to every RPC. Each must be answered or refused, and never be a fault."""

import math
import random
from collections import Counter
from importlib import import_module
from itertools import islice

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from memoryd_conformance.api import memory
from memoryd_server.rpc.server import SERVICES

ODD_TEXTS = ["", " ", "\0", "/", "//x", "é😀", "`", "*", "x" * 2000, "31 February 9999", "a.b"]
TEXTS = {
    "space": ["", "", "default", "side"],
    "scope": ["/", "/a", "/a/b"],
    "scopes": ["/a", "/a/b", "/"],
    "field": ["tags", "metadata.n", "create_time", "importance", "pinned", "content", "scope"],
    "paths": ["content", "tags", "metadata_json", "vector", "ttl", "expire_time", "create_time"],
    "metadata_json": ['{"n": 1}', '{"n": [1e300, null, "2024-01-01T00:00:00Z"]}', "{}"],
    "metadata_schema_json": ['{"required": ["n"]}', '{"$ref": "#"}', '{"pattern": "("}', "{}"],
    "query": ["when did a say b last week?", "a", "in May 2023", "E4417"],
    "vector_model": [""],
    "page_token": [""],
    "token": [""],
    "request_id": [""],
    "sha256": [""],
}
ODD_NUMBERS = {
    Field.CPPTYPE_INT32: [-1, 10_000, 2**31 - 1, -(2**31), 999_999_999],
    Field.CPPTYPE_INT64: [-1, 2**53 + 1, 2**63 - 1, -(2**63), 253_402_300_799, -62_135_596_800],
    Field.CPPTYPE_ENUM: [9, -1],
    Field.CPPTYPE_DOUBLE: [-0.0, -1, math.nan, math.inf, 1e308, 5e-324],
    Field.CPPTYPE_FLOAT: [math.nan, math.inf, 3e38, 1e-45],
}


def scalar(rng, field):
    odd = rng.random() < 0.06
    if field.type == Field.TYPE_BYTES:
        return rng.randbytes(rng.randrange(40))
    if field.cpp_type == Field.CPPTYPE_STRING:
        return rng.choice(ODD_TEXTS if odd else TEXTS.get(field.name, "abcd"))
    if field.cpp_type == Field.CPPTYPE_BOOL:
        return rng.random() < 0.5
    if odd:
        return rng.choice(ODD_NUMBERS[field.cpp_type])
    whole = field.cpp_type not in (Field.CPPTYPE_DOUBLE, Field.CPPTYPE_FLOAT)
    return rng.choice([0, 1, 2, 3] if whole else [0, 0.5, 0.95, 1])


def fill(rng, message, depth=0):
    for field in message.DESCRIPTOR.fields:
        needed = field.name.endswith("id") or field.name in ("field", "content", "success")
        if rng.random() > (0.9 if needed else 0.45 / (1 + depth / 3)) or depth > 5:
            continue
        value = getattr(message, field.name)
        if hasattr(value, "add"):
            for _ in range(rng.randint(1, 3)):
                fill(rng, value.add(), depth + 1)
        elif hasattr(value, "extend"):
            value.extend(scalar(rng, field) for _ in range(2))
        elif field.message_type:
            value.SetInParent()
            fill(rng, value, depth + 1)
        else:
            setattr(message, field.name, scalar(rng, field))
    return message


def methods():
    for name in SERVICES:
        import_module(f"memoryd.v1.{name.split('.')[-1][:-7].lower()}_service_pb2")
        yield from descriptor_pool.Default().FindServiceByName(name).methods


def test_no_request_is_an_internal_error(api, other, grpc_channel):
    rng, outcomes = random.Random(4), Counter()
    for _ in range(40):
        if rng.random() < 0.1:
            api.drop_space("default")
        seeds = (memory(id, thread="a", scope="/a", metadata={"n": 1}) for id in "abc")
        api.upsert(*seeds, skip_invalid=True)
        for method in methods():
            request = fill(rng, message_factory.GetMessageClass(method.input_type)())
            path = f"/{method.containing_service.full_name}/{method.name}"
            call = grpc_channel.stream_stream(path)(
                iter([request.SerializeToString()]), **api.options
            )
            try:
                list(islice(call, 1 if method.name == "Watch" else None))
                code = "OK"
            except grpc.RpcError as error:
                code = error.code().name
            assert code not in ("INTERNAL", "UNKNOWN"), (path, request)
            outcomes[code] += 1
            call.cancel()
        # Whatever was let in must also go through a snapshot.
        other.restore(api.save(), replace=True)
    assert outcomes["OK"] > 300
    assert outcomes["INVALID_ARGUMENT"] > 100
