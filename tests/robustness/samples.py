"""Data and calls that these tests share."""

import hashlib
import struct
from importlib import import_module
from itertools import islice

from google.protobuf import descriptor_pool

from memoryd_conformance.api import edge, memory
from memoryd_server.rpc.server import SERVICES


def furnish(api):
    """A little of everything that a tenant can hold."""
    fields = {"thread": "t", "scope": "/a", "tags": ["x"], "metadata": {"n": 1}}
    api.upsert(memory("a", "first words", **fields), memory("b", **fields), memory("c", **fields))
    api.upsert(memory("a", "second words", **fields))
    api.link(edge("a", "b"))
    api.rate("a", note="well put")
    api.upload("k", b"attached bytes", memory_id="a", mime_type="text/plain")
    api.set_policy(metadata_schema_json='{"type": "object"}')
    api.create_space("side", own_vectors=True)


def methods():
    for name in SERVICES:
        import_module(f"memoryd.v1.{name.split('.')[-1][:-7].lower()}_service_pb2")
        yield from descriptor_pool.Default().FindServiceByName(name).methods


METHODS = {method.name: method for method in methods()}


def raw_call(api, name, *messages):
    """Takes and gives bytes. A watch is left after its first response."""
    path = f"/{METHODS[name].containing_service.full_name}/{name}"
    call = api.channel.stream_stream(path)(iter(messages), **api.options)
    try:
        return list(islice(call, 1 if name == "Watch" else None))
    finally:
        call.cancel()


def pack_snapshot(frames):
    """With a correct checksum, whatever the frames hold."""
    parts = [struct.pack("<I", len(frame)) + frame for frame in [*frames, b""]]
    data = b"".join([b"memoryd snapshot", struct.pack("<I", 1), *parts])
    return data + hashlib.sha256(data).digest()
