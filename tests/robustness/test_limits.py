"""Input past each limit, and input that is cheap to send but dear to serve.

The server runs under a cap on memory and on CPU time, so costing too much kills it.
"""

import json
import struct

import grpc
import pytest
import zstandard

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter, Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import Api, edge, ids, memory, patch, put, refused, revert, where
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import limits
from memoryd_server.limits import KIB, MIB
from robustness.samples import pack_snapshot, raw_call
from support.operating import serving
from support.programs import program

MEMORY_CAP = 1536 * MIB
CPU_SECONDS = 120


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    cap = [program("prlimit"), f"--data={MEMORY_CAP}", f"--cpu={CPU_SECONDS}"]
    # The libraries set aside memory for each core, which the cap would count.
    env = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    data = tmp_path_factory.mktemp("capped")
    with (
        ServerProcess(data, "--embedder", "none", under=cap, env=env) as server,
        connect(server) as line,
    ):
        yield server, line


@pytest.fixture
def api(capped, tenant):
    server, line = capped
    if server.process.poll() is not None:
        server.start()
    api = Api(line, tenant)
    api.upsert(memory("a", thread="t"), memory("b", thread="t"))
    yield api
    assert server.process.poll() is None, server.log[-2000:]


def nested(depth, wrap, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def names(count):
    return [f"n{n}" for n in range(count)]


def write(api, **fields):
    return api.upsert(memory("c", **fields))


def set_schema(api, schema):
    return api.set_policy(metadata_schema_json=json.dumps(schema))


def sized(number, data):
    """One field of a message."""
    size, head = len(data), bytes([number << 3 | 2])
    while size > 0x7F:
        size, head = size >> 7, head + bytes([size & 0x7F | 0x80])
    return head + bytes([size]) + data


def bomb(blocks, size):
    start = SnapshotBlock(space={"name": "default"}, artifact={"key": "k"}).SerializeToString()
    frame = zstandard.compress(SnapshotBlock(chunk=bytes(size)).SerializeToString())
    return pack_snapshot([zstandard.compress(start), *[frame] * blocks])


# By the limit's name: calls that take a size, and go past the limit with one more than it.
OVER = {
    "REQUEST_FIELDS": [lambda api, n: raw_call(api, "Upsert", sized(2, b"") * n)],
    "MEMORY_BYTES": [
        lambda api, n: api.upsert(
            memory("c", vector=[1] * 1024, extra_vectors=[{"values": [1] * 1024}] * (n // 4096)),
            space="wide",
        )
    ],
    "CONTENT_BYTES": [lambda api, n: write(api, content="x" * n)],
    "METADATA_BYTES": [lambda api, n: write(api, metadata={"a": "x" * n})],
    "METADATA_DEPTH": [
        lambda api, n: write(api, metadata=nested(n, lambda inner: {"a": inner}, 1)),
        lambda api, n: write(api, metadata_json='{"a":' + "[" * 500_000 + "]" * 500_000 + "}"),
    ],
    "NAME_BYTES": [
        *(
            lambda api, n, field=field: write(api, **{field: "x" * n})
            for field in ("scope", "kind", "source", "thread", "vector_model")
        ),
        lambda api, n: api.upsert(memory("x" * n)),
        lambda api, n: write(api, scope="/xy" * 20_000_000),
        lambda api, n: write(api, tags=["x" * n]),
        lambda api, n: api.link(edge("a", "b", "x" * n)),
        lambda api, n: api.upload("x" * n),
        lambda api, n: api.delete("a", request_id="x" * n),
    ],
    "SPACE_NAME_BYTES": [lambda api, n: api.create_space("x" * n)],
    "SCOPE_DEPTH": [lambda api, n: write(api, scope="/x" * n)],
    "TAGS": [lambda api, n: write(api, tags=names(n))],
    "VECTOR_SIZE": [
        lambda api, n: api.upsert(memory("c", vector=[1] * n), space="wide"),
        lambda api, n: api.create_space("wide", vector_size=n, own_vectors=True),
    ],
    "BATCH_ITEMS": [
        lambda api, n: api.upsert(*[Memory()] * n),
        lambda api, n: api.commit(*[pb.Mutation()] * n),
        lambda api, n: api.link(*[edge("a", "b")] * n),
        lambda api, n: api.get(*names(n)),
        lambda api, n: api.delete(*names(n)),
        lambda api, n: api.edges(*names(n)),
    ],
    "RESPONSE_BYTES": [
        lambda api, n: api.upsert(*(memory(f"{i:01000}") for i in range(n // 1000)))
    ],
    "COMPARED_ITEMS": [
        lambda api, n: api.upsert(*map(memory, names(n)), dedupe={"min_similarity": 0.99})
    ],
    "QUERY_BYTES": [
        lambda api, n: api.search("x" * n),
        lambda api, n: api.count(where("metadata." + "x" * n, eq=1)),
    ],
    "HITS": [lambda api, n: api.search("x", limit=n), lambda api, n: api.traverse("a", limit=n)],
    "DIVERSE_HITS": [lambda api, n: api.search(vector=[1, 0], limit=n, diversity=0.5)],
    "NEIGHBOURS": [lambda api, n: api.search("x", neighbours=n)],
    "WALK_DEPTH": [lambda api, n: api.traverse("a", depth=n)],
    "PAGE_MEMORIES": [
        lambda api, n: api.page(page_size=n),
        lambda api, n: api.touch(*names(n)),
        lambda api, n: api.delete_artifacts(*names(n)),
    ],
    "PAGE_NAMES": [
        lambda api, n: api.traverse("a", relations=names(n)),
        lambda api, n: api.scopes(page_size=n),
        lambda api, n: api.spaces(page_size=n),
    ],
    "FILTER_DEPTH": [
        lambda api, n: api.count(nested(n, lambda f: Filter(any_of=[f]), where("id", eq="a")))
    ],
    "FILTER_CONDITIONS": [
        lambda api, n: api.count(Filter(where=[{"field": "id", "exists": True}] * n)),
        lambda api, n: api.count(where("importance", one_of=range(n))),
    ],
    "FILTER_VALUES": [
        lambda api, n: api.count(where("id", one_of=names(n))),
        lambda api, n: api.count(Filter(scopes=names(n))),
    ],
    "SCHEMA_BYTES": [lambda api, n: set_schema(api, {"title": "x" * n})],
    "SCHEMA_WEIGHT": [lambda api, n: set_schema(api, doubling("allOf", n.bit_length()))],
    "SCHEMA_PATTERN_BYTES": [
        lambda api, n: set_schema(
            api, {"$defs": {k: {"pattern": r"\p{L}{15}"} for k in names(999)}}
        )
    ],
    "NOTE_BYTES": [lambda api, n: api.rate("a", note="x" * n)],
    "ARTIFACT_BYTES": [lambda api, n: api.upload("k", size=n)],
    "SNAPSHOT_EXPANSION": [lambda api, n: api.restore(bomb(100_000, MIB), replace=True)],
}
# These have tests of their own below.
OTHERS = {"REQUEST_BYTES", "REPEATED_BYTES", "NEIGHBOUR_BYTES", "SNAPSHOT_BYTES", "WEIGHT"}
OTHERS |= {"SCHEMA_WORK", "SPACES"}
# The tests of tenants' shares and of connections try these.
OTHERS |= {"STREAMS", "CALLS", "BUSY_TENANTS", "REFLECTIONS", "CONNECTIONS"}
OTHERS |= {"WATCHES", "UNREAD_BYTES"}


def test_every_limit_is_tried():
    assert {name for name in vars(limits) if name.isupper()} == {*OVER, *OTHERS, "KIB", "MIB"}


def over(name):
    return refused("LIMIT_EXCEEDED", f"limit of {getattr(limits, name):,} ")


@pytest.mark.parametrize("name", OVER)
def test_a_refusal_names_its_limit_and_changes_nothing(api, name):
    with api.unchanged():
        for call in OVER[name]:
            with over(name):
                call(api, getattr(limits, name) + 1)


def test_a_weight_has_its_range(api):
    with refused("INVALID_FIELD", f"to {limits.WEIGHT}"):
        api.search("x", recency_weight=limits.WEIGHT + 1)


def test_grpc_refuses_a_message_that_is_too_large(api):
    with pytest.raises(grpc.RpcError, match=f"RESOURCE_EXHAUSTED(?s:.*){limits.REQUEST_BYTES}"):
        raw_call(api, "Commit", bytes(limits.REQUEST_BYTES + 1))


def test_a_snapshot_has_a_limit_packed_and_unpacked(tmp_path, monkeypatch):
    """A terabyte is too much for a test."""
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", 64 * KIB)
    with serving(tmp_path) as (_, tenant):
        for snapshot in (bomb(1, 65 * KIB), bomb(5000, 1)):
            with over("SNAPSHOT_BYTES"):
                tenant().restore(snapshot)


def test_a_tenant_has_only_so_many_spaces(tmp_path, monkeypatch):
    with serving(tmp_path) as (_, tenant):
        for name in "abc":
            tenant().create_space(name)
        monkeypatch.setattr(limits, "SPACES", 2)
        with over("SPACES"):
            tenant().create_space("d")
        with refused("INVALID_SNAPSHOT", "limit of 2 spaces"):
            tenant("other").restore(tenant().save())


def test_a_snapshot_of_what_packs_best_is_restored(api):
    api.upload("zeros", bytes(20 * MIB))
    api.upsert(*(memory(name, " " * MIB) for name in "xyz"))
    held = api.everything()
    api.restore(api.save(), replace=True)
    assert api.everything() == held


def test_a_frame_cannot_unpack_to_more_than_it_states(api):
    frame = zstandard.compress(SnapshotBlock(chunk=bytes(15 * MIB)).SerializeToString())
    stated = struct.pack("<I", zstandard.frame_content_size(frame))
    assert stated in frame[:12]
    with refused("INVALID_SNAPSHOT", "cannot be read"):
        api.restore(pack_snapshot([frame.replace(stated, struct.pack("<I", 9), 1)]), replace=True)


@pytest.mark.parametrize(
    ("method", "wrap"),
    [
        ("Upsert", lambda empties: empties(2)),
        ("Upsert", lambda empties: sized(2, empties(4))),
        (
            "Commit",
            lambda empties: sized(2, empties(1)[: 30 * MIB].replace(b"\n\0\n", b"\n\0\x12")),
        ),
        ("List", lambda empties: sized(2, sized(3, empties(3)))),
    ],
)
def test_millions_of_empty_fields_are_refused_unparsed(api, method, wrap):
    with over("REQUEST_FIELDS"):
        raw_call(api, method, wrap(lambda number: sized(number, b"") * (31 * MIB)))


def test_nor_can_a_snapshot_bring_them(api):
    frame = zstandard.compress(sized(2, b"") * (8 * MIB)).ljust(MIB, b"\0")
    with over("REQUEST_FIELDS"):
        api.restore(pack_snapshot([frame]), replace=True)


def test_a_long_key_is_not_repeated_for_each_of_its_values(api):
    key, other = "k" * 60_000, "k" * 59_999
    api.upsert(memory("c", metadata={key: list(range(100_000)), other: {"in": -1}}))
    assert ids(api.list(where(f"metadata.{key}", one_of=range(-50_000, 1)))) == ["c"]
    assert ids(api.list(where(f"metadata.{other}.in", lt=0))) == ["c"]
    assert api.count(where(f"metadata.{key}", lt=0)) == 0


def test_a_commit_cannot_work_on_one_large_memory_for_ever(api):
    api.commit(put(memory("c", "x" * MIB)))
    api.commit(*[patch("c", kind="fact")] * 10)
    for mutation in (patch("c", kind="goal"), revert("c", 1)):
        with over("REPEATED_BYTES"):
            api.commit(*[mutation] * limits.BATCH_ITEMS)


def test_neighbours_cannot_multiply_a_thread(api):
    api.upsert(*(memory(name, " " * (MIB // 4), thread="long") for name in names(100)))
    with over("NEIGHBOUR_BYTES"):
        api.search(vector=[1, 0], limit=100, neighbours=limits.NEIGHBOURS)


def doubling(keyword, levels=40):
    parts = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": {**parts, str(levels): {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"properties": {"a": {"not": {"$ref": "#/properties/a"}}}},
        doubling("allOf"),
        doubling("oneOf", 25),
        {"allOf": [{"additionalProperties": {"$ref": "#"}}] * 2},
        {"properties": {"a": {"$ref": "#"}}, "patternProperties": {"a": {"$ref": "#"}}},
        nested(15, lambda inner: {"allOf": [inner], "unevaluatedProperties": False}, {}),
        {"$dynamicAnchor": "a", "$dynamicRef": "#a"},
        {"$anchor": "a", "allOf": [{"$ref": "#a"}]},
        {"$ref": "#/$defs/a/not", "$defs": {"a": {"$id": "urn:a", "not": {"$ref": "#"}}}},
        {"pattern": "(((a{100}){100}){100}){100}"},
        {"pattern": r"(a+)+\1"},
    ],
)
def test_a_schema_that_could_run_for_ever_is_refused(api, schema):
    with pytest.raises(grpc.RpcError, match=r"INVALID_ARGUMENT(?s:.*)metadata_schema_json"):
        set_schema(api, schema)


def test_a_recursive_schema_and_a_wide_one_are_fine(api):
    tree = {"$ref": "#/$defs/tree"}
    branches = {"left": tree, "right": tree, "more": {"items": tree}, "id": {"type": "integer"}}
    columns = {name: {"anyOf": [{"type": "string"}, {"type": "null"}]} for name in names(500)}
    set_schema(api, {**tree, "properties": columns, "$defs": {"tree": {"properties": branches}}})
    write(api, metadata=nested(30, lambda inner: {"left": inner}, {"id": 1}))
    with refused("SCHEMA_VIOLATION", "metadata.left.right.id"):
        write(api, metadata={"left": {"right": {"id": "one"}}})


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"pattern": "^([ab]*a[ab]{5000}c|a+)"}, "a"),
        ({"items": {"enum": [[n] for n in range(7000)]}}, [[6999]]),
        ({"items": {"allOf": [{"multipleOf": 0.001}] * 250}}, [1.5]),
    ],
)
def test_a_heavy_schema_checks_only_short_metadata(api, part, value):
    set_schema(api, {"properties": {"a": part}})
    write(api, metadata={"a": value * 100})
    with over("SCHEMA_WORK"):
        write(api, metadata={"a": value * 100_000})


def test_a_value_that_a_filter_repeats_is_looked_up_once(api):
    api.upsert(*(memory(name, thread="t", scope="/s") for name in names(5000)))
    for filter in (where("thread", one_of=["t"] * 99_000), Filter(scopes=["/s"] * 99_000)):
        assert len(api.page(filter, page_size=5000).memories) == 5000


def test_millions_of_violations_are_not_gathered(api):
    set_schema(api, {"properties": {"a": {"items": {"allOf": [{"type": "string"}] * 200}}}})
    with refused("SCHEMA_VIOLATION"):
        write(api, metadata={"a": [0] * 300_000})
