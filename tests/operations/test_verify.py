import json

import pytest

from memoryd import Client, Verification
from memoryd_conformance.api import KEYWORD, delete, ids, memory, put
from memoryd_conformance.threads import meanwhile
from support.operating import QDRANT_URL, command, serving
from support.waiting import eventually

INDEXES = {"embedded": "embedded", "qdrant-local": "qdrant://:memory:", "edge": "qdrant-edge"}
if QDRANT_URL:
    INDEXES["qdrant-server"] = QDRANT_URL


@pytest.fixture(params=INDEXES)
def served(request, tmp_path):
    with serving(tmp_path, index=INDEXES[request.param]) as (server, tenant):
        api = tenant()
        for n in range(6):
            api.upsert(memory(str(n), "old"))
        yield server, api


def damage(server, api):
    """The index misses one commit, which adds one memory, deletes two and changes three."""
    # Any write that still waited for the index, in whichever space, would be lost with it.
    eventually(lambda: not server.engine.follower.backlog.lag())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server.engine.index, "apply", lambda *_: None)
        api.commit(*(put(memory(id, "new")) for id in "0126"), delete("3"), delete("4"))
        assert api.search("new", mode=KEYWORD) == []


def test_missing_stray_and_outdated_memories_are_counted_and_repaired(served):
    server, api = served
    with Client(server.address) as client:
        assert client.verify_index() == Verification(6, 0, 0, 0, repaired=False)
        damage(server, api)
        assert client.verify_index() == Verification(5, 1, 2, 3, repaired=False)
        assert client.verify_index(repair=True) == Verification(5, 1, 2, 3, repaired=True)
        assert client.verify_index().sound
    assert ids(api.search("new", mode=KEYWORD)) == list("0126")


@pytest.mark.parametrize(
    "wrong",
    [
        {"content": "other"},
        {"content": "long " * 500 + "other"},
        {"vector": [0, 1]},
        {"scope": "/other"},
        {"tags": ["other"]},
        {"metadata": {"n": 2}},
    ],
    ids=["content", "end of content", "vector", "scope", "tags", "metadata"],
)
def test_other_contents_at_the_same_revision_are_a_difference(served, wrong):
    server, api = served
    right = {"content": "long " * 500 + "right", "scope": "/s", "tags": ["t"], "metadata": {"n": 1}}
    api.upsert(memory("a", **right), memory("b", vector=None, importance=1), memory("c", **right))
    engine = server.engine
    with Client(server.address) as client:
        assert client.verify_index().sound
        with engine.store.read("default") as reader:
            space = reader.space("default")
            (record,) = reader.by_ids(space, ["c"])
        forged = memory("c", **right | wrong)
        for field in ("content", "vector", "scope", "tags", "metadata_json"):
            record.memory.ClearField(field)
        record.memory.MergeFrom(forged)
        engine.index.position(space)
        engine.index.apply(space, space.revision, [record], ())
        assert client.verify_index(repair=True) == Verification(9, 0, 0, 1, repaired=True)


def test_writes_meanwhile_are_not_taken_for_differences(served):
    server, api = served

    def write(n):
        api.commit(put(memory(f"n{n}")), delete(f"n{n - 1}"), put(memory(str(n % 6))))

    with Client(server.address) as client, meanwhile(write):
        assert all(client.verify_index().sound for _ in range(10))


def test_the_command_checks_every_space_and_fails_on_a_difference(tmp_path):
    with serving(tmp_path) as (server, tenant):
        api, verify = tenant(), ("verify", "--server", server.address)
        api.upsert(*(memory(str(n), "old") for n in range(5000)))
        api.upsert(memory(), space="other")
        damage(server, api)
        assert "default: 4,998 memories, 0 missing, 2 stray, 4 outdated." in command(
            *verify, status=1
        )
        assert json.loads(command(*verify, "--space", "other", "--json"))["memory_count"] == 1
        lines = command(*verify, "--repair").splitlines()
        assert [line.endswith("Repaired.") for line in lines] == [True, False]
