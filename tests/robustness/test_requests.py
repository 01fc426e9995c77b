"""Random requests and snapshots. Each must be answered or refused, and never be a fault."""

import base64
import json
import random
import struct
from collections import Counter

import grpc
import msgspec
import pytest
import zstandard
from google.protobuf import message_factory

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_conformance.api import Api, delete, ids, memory, put, where
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server.analysis import terms
from memoryd_server.engine import paging
from robustness.noise import ODD_TEXTS, SECRET, fill, mutated
from robustness.samples import METHODS, furnish, pack_snapshot, raw_call
from support.operating import serving

FAULTS = ("INTERNAL", "UNKNOWN", "UNAVAILABLE", "DEADLINE_EXCEEDED", "DATA_LOSS")


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    flags = "--embedder", "none", "--log-level", "debug"
    with ServerProcess(tmp_path_factory.mktemp("data"), *flags) as server:
        yield server


@pytest.fixture
def api(process, tenant):
    start = len(process.log)
    with connect(process) as line:
        api = Api(line, tenant)
        furnish(api)
        yield api
    lines = process.log[start:].splitlines()
    assert [line for line in lines if SECRET in line] == []
    # Nor may background work have failed, or a library have printed a warning.
    assert [line for line in lines if not line.startswith("{")] == []
    assert [e for e in map(json.loads, lines) if e["level"] not in ("info", "debug")] == []


@pytest.fixture
def rng(seed):
    return random.Random(seed)


class Outcomes(Counter):
    def of(self, call, *arguments, **fields):
        """The call's result, or None if it is refused."""
        try:
            result, code = call(*arguments, **fields), "OK"
        except grpc.RpcError as error:
            result, code = None, error.code().name
        assert code not in FAULTS, (arguments, fields)
        self[code] += 1
        return result


@pytest.fixture
def outcomes():
    outcomes = Outcomes()
    yield outcomes
    print(dict(outcomes))
    # Otherwise the input was too wild, or too tame, to show anything.
    assert min(outcomes["OK"], outcomes["INVALID_ARGUMENT"]) > outcomes.total() / 50


@pytest.mark.parametrize("damaged", [False, True], ids=["well formed", "damaged"])
def test_requests_to_every_method(api, rng, rounds, outcomes, damaged):
    other = Api(api.channel, f"{api.tenant} copy")
    for _ in range(rounds(20)):
        if rng.random() < 0.1:
            api.drop_space("default")
        if rng.random() < 0.05:
            api.erase_tenant()
        seeds = (memory(id, SECRET, thread="a", scope="/a", metadata={"n": 1}) for id in "abc")
        outcomes.of(api.upsert, *seeds, skip_invalid=True)
        for name, method in METHODS.items():
            kind = message_factory.GetMessageClass(method.input_type)
            count = rng.choice([0, 1, 1, 1, 1, 1, 1, 1, 2, 3])
            requests = [fill(rng, kind()).SerializeToString() for _ in range(count)]
            if damaged:
                requests = [mutated(rng, request) for request in requests]
            outcomes.of(raw_call, api, name, *requests)
        # Whatever was let in must also go through a snapshot.
        other.restore(api.save(), replace=True)


def random_key(rng):
    return "".join(
        rng.choices([*"ab.`=@ :\0é", "``", "@time", "=s:", "k" * 70], k=rng.randrange(4))
    )


def test_field_paths_and_masks(api, rng, rounds, outcomes):
    values = [1, -0.0, 2**63 - 1, 1e308, "", "a", None, True]
    for _ in range(rounds(150)):
        keys = [random_key(rng) for _ in range(rng.randint(1, 3))]
        metadata = 7
        for key in reversed(keys):
            metadata = {key: metadata}
        api.commit(delete("p"), put(memory("p", SECRET, metadata=metadata)))
        path = ".".join(["metadata", *(f"`{key.replace('`', '``')}`" for key in keys)])
        assert ids(api.list(where(path, eq=7))) == ["p"], path

        field = rng.choice([path, rng.choice(terms.FIELDS), ".".join(["metadata", *keys])])
        field = (
            mutated(rng, field.encode()).decode(errors="ignore") if rng.random() < 0.4 else field
        )
        test = {rng.choice(["eq", "lt", "gte"]): rng.choice(values)}
        outcomes.of(rng.choice([api.count, api.list]), where(field, **test))
        names = [*Memory.DESCRIPTOR.fields_by_name] * 3 + [field, "usage.quality", *ODD_TEXTS]
        change = pb.Patch(memory=fill(rng, Memory()), update_mask={"paths": rng.sample(names, 2)})
        change.memory.id = "p"
        outcomes.of(api.commit, pb.Mutation(patch=change))


def random_schema(rng, depth=0):
    if depth > 2 or rng.random() < 0.2:
        return rng.choice([True, False, {}, {"$ref": rng.choice(["#", "#/$defs/a", "#/not"])}])
    one = lambda: random_schema(rng, depth + 1)  # noqa: E731
    kinds = {
        "not if then items contains propertyNames additionalProperties unevaluatedItems": one,
        "allOf anyOf oneOf prefixItems": lambda: [one(), one()],
        "$defs properties patternProperties dependentSchemas": lambda: {"a": one(), "n": one()},
        "const multipleOf maxLength minimum": lambda: rng.choice([0, 1, 1e-308, 1e308, 10**30]),
        "type format pattern $id": lambda: rng.choice(["object", "regex", "date", "(", "#"]),
    }
    schema = {}
    for keywords, make in rng.choices(list(kinds.items()), k=2):
        schema[rng.choice(keywords.split())] = rng.choice([make] * 30 + [*kinds.values()])()
    return schema


def test_schemas(api, rng, rounds, outcomes):
    values = [10**400, 1e308, 5e-324, SECRET, [[], {"a": {"a": 1}}, None], {"n": [1, 1]}]
    for _ in range(rounds(200)):
        if outcomes.of(api.set_policy, metadata_schema_json=json.dumps(random_schema(rng))):
            metadata = {"a": rng.choice(values), "n": rng.choice(values)}
            outcomes.of(api.upsert, memory("p", metadata=metadata))


def varied(rng, value):
    """A token's position, with other values of the same types, and now and then of others."""
    if rng.random() < 0.05:
        return rng.choice([None, [], {}, 1.5, b"x", "x", 1, [[[]]]])
    if isinstance(value, list):
        return [varied(rng, part) for part in value]
    if isinstance(value, int):
        return rng.choice([value, value + 1, 0, -1, 2**36, 2**63 - 1, 2**63, 2**64 - 1, -(2**63)])
    return rng.choice([value, *ODD_TEXTS]) if isinstance(value, str) else value


def test_page_and_watch_tokens(tmp_path, monkeypatch, rng, rounds, outcomes):
    """A token's seal is no secret. With one seal for all, each forgery gets past it."""
    seal = bytes(8)
    monkeypatch.setattr(paging.Tokens, "_seal", lambda *_: seal)
    with serving(tmp_path) as (_, tenant):
        api = tenant()
        for each in (api, tenant("other")):
            furnish(each)
        api.upsert(*(memory(id, scope=f"/{id}", tags=[id]) for id in "de"))
        api.rate("a")
        api.upload("l")
        filtered = {"filter": where("metadata.n", eq=1)}
        lists = [
            *(("List", {"order": n, **more}) for n in range(3) for more in ({}, filtered)),
            *((f"List{kind}", {}) for kind in ("Scopes", "Tags", "Spaces", "Artifacts", "Tenants")),
            *((f"List{kind}", {"id": "a"}) for kind in ("Versions", "Feedback")),
        ]
        genuine = []
        for name, fields in [*((n, {"page_size": 1, **f}) for n, f in lists), ("Watch", {})]:
            request = message_factory.GetMessageClass(METHODS[name].input_type)(**fields)
            kind = message_factory.GetMessageClass(METHODS[name].output_type)
            answer = kind.FromString(raw_call(api, name, request.SerializeToString())[0])
            token = answer.token if name == "Watch" else answer.next_page_token
            genuine.append((name, request, base64.urlsafe_b64decode(token)[len(seal) :]))
        for name, request, payload in genuine * rounds(50):
            forged = msgspec.msgpack.encode(varied(rng, msgspec.msgpack.decode(payload)))
            deep = b"\x91" * 100_000
            raw = seal + rng.choice([forged] * 5 + [mutated(rng, payload)] * 2 + [deep])
            token = base64.urlsafe_b64encode(raw)
            token = mutated(rng, token) if rng.random() < 0.1 else token
            field = "token" if name == "Watch" else "page_token"
            setattr(request, field, token.decode(errors="replace"))
            outcomes.of(raw_call, api, name, request.SerializeToString())


def frames_of(snapshot):
    place = 20
    while size := struct.unpack_from("<I", snapshot, place)[0]:
        yield snapshot[place + 4 : place + 4 + size]
        place += 4 + size


def altered(rng, snapshot):
    """At some layer, and with a correct checksum unless that is the outermost."""
    frames = list(frames_of(snapshot))
    place, layer = rng.randrange(len(frames)), rng.randrange(10)
    data = zstandard.decompress(frames[place])
    if layer == 0:
        return mutated(rng, snapshot)
    if layer == 1:
        frames[place] = mutated(rng, frames[place])
    elif layer == 2:
        frames[place : place + rng.randrange(2)] = rng.sample(frames, rng.randrange(3))
    elif layer < 6:
        frames[place] = zstandard.compress(mutated(rng, data))
    else:
        block = SnapshotBlock.FromString(data)
        parts = [*block.memories, *block.versions, *block.feedback, *block.edges]
        parts += [getattr(block, n) for n in ("space", "policy", "artifact") if block.HasField(n)]
        part = rng.choice([block, *parts * 3])
        donor = fill(rng, type(part)())
        for field, _ in donor.ListFields():
            if rng.random() < 0.8:
                donor.ClearField(field.name)
        part.MergeFrom(donor)
        frames[place] = zstandard.compress(block.SerializeToString())
    return pack_snapshot(frames)


def test_snapshots(api, rng, rounds, outcomes):
    api.upsert(memory("d", SECRET, metadata={SECRET: 1}, ttl={"seconds": 10**6}))
    api.touch("d")
    snapshot, revision = api.save(), api.revision()
    for _ in range(rounds(100)):
        if not outcomes.of(api.restore, altered(rng, snapshot), replace=True):
            assert api.revision() == revision
            continue
        # What was let in must be fit for use.
        for space in api.spaces():
            named = {"space": space.name}
            for call in (api.everything, api.run_upkeep, api.scopes):
                outcomes.of(call, **named)
            outcomes.of(api.search, "words", neighbours=1, recency_weight=1, **named)
            outcomes.of(api.touch, "a", "d", **named)
            outcomes.of(api.rate, "a", **named)
            outcomes.of(api.upsert, memory("a", "third words"), **named)
        api.restore(api.save(), replace=True)
        revision = api.revision()
