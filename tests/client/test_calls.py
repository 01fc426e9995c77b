import socket
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import memoryd
from memoryd import Client, Delete, Memory, Patch, Put, Rejection, Search


def test_a_memory_is_read_back_as_written(client):
    written = Memory(
        "Zoë 北京",
        id="007",
        scope="/a/b",
        tags=["x"],
        kind="fact",
        importance=0.0,
        metadata={"big": 2**70 + 1, "i": 1, "f": 1.0, "nested": {"none": None}},
        source="me",
        thread="t",
        create_time=datetime(1969, 7, 20, 20, 17, 0, 5, timezone(timedelta(hours=2))),
        expire_time=datetime(2999, 1, 1, tzinfo=UTC),
        vector=[0.5, -1.0],
        extra_vectors=[[1.0, 0.25]],
    )
    revision = client.commit([written]).revision
    read = client.get("007", with_vectors=True)
    assert read == replace(written, revision=revision, version=1, update_time=read.update_time)
    assert [type(read.metadata[key]) for key in "if"] == [int, float]
    assert client.get("007").vector is None
    assert client.get("unknown") is None


def test_nanoseconds_survive_reading_and_writing_again(client):
    client.add("text", id="a", create_time="2025-03-14T09:30:00.123456789Z")
    client.upsert([replace(client.get("a"), id="b")])
    assert client.count({"create_time": "2025-03-14T09:30:00.123456789Z"}) == 2


@pytest.mark.parametrize(
    "vector",
    [
        (1, 2, 3),
        np.array([1, 2, 3], "f4"),
        np.array([1, 2, 3], ">f8"),
        np.array([1, 2, 3], "i1"),
        np.array([1, 0, 2, 0, 3], "f4")[::2],
    ],
)
def test_arrays_of_any_layout_are_stored_as_their_numbers(client, vector):
    id = client.add(vector=vector, metadata={"n": np.int64(4)})
    [hit] = client.search(vector=vector, with_vectors=True)
    assert (hit.memory.id, hit.memory.vector, hit.memory.metadata) == (id, [1, 2, 3], {"n": 4})


@pytest.mark.parametrize(
    "bad",
    [
        {"tags": "urgent"},
        {"vector": np.ones((2, 2))},
        {"vector": b"1234"},
        {"vector": [1e300]},
        {"metadata": [1]},
        {"metadata": 0},
        {"metadata": {"n": float("nan")}},
        {"create_time": datetime.fromisoformat("2025-01-01")},
        {"expire_time": "soon"},
        {"source": "\ud83d"},
        {"scope": 7},
        {"importance": 2},
        {"colour": "red"},
    ],
)
def test_a_bad_value_is_refused_by_its_fields_name(client, bad):
    with pytest.raises(memoryd.InvalidArgumentError, match=next(iter(bad))):
        client.add("text", **bad)
    assert client.count() == 0


def test_update_changes_only_the_given_fields(client):
    id = client.add("old", tags=["x"], source="me", metadata={"keep": 1, "drop": 2})
    client.update(id, "new", metadata={"drop": None, "add": 3}, source="")
    client.update(id, metadata={})
    read = client.get(id)
    assert (read.content, read.tags, read.source) == ("new", ["x"], "")
    assert read.metadata == {"keep": 1, "add": 3}


def test_a_commit_applies_all_its_changes_or_none(client):
    revision = client.commit([Memory("one", id="a"), Memory("two", id="b")]).revision
    changes = [Put(Memory("three", id="c"), expected_revision=0), Patch("a", {"kind": "fact"})]
    with pytest.raises(memoryd.ConflictError) as raised:
        client.commit([*changes, Delete("b", expected_revision=revision + 1)])
    assert raised.value.reason == "REVISION_MISMATCH"
    assert [memory.id for memory in client.get_many(["c", "b", "a"])] == ["b", "a"]
    assert client.commit([*changes, Delete("b", revision)]).ids == ["c", "a", "b"]
    assert [memory.id for memory in client.get_many(["c", "b", "a"])] == ["c", "a"]


def test_listings_run_past_a_page(client):
    client.upsert(Memory("text", id=str(n), scope=f"/{n}", tags=[str(n)]) for n in range(1100))
    assert len({memory.id for memory in client.list()}) == 1100
    assert len(list(client.list(limit=1001))) == 1001
    assert dict(client.scopes()) == {f"/{n}": 1 for n in range(1100)}
    assert dict(client.tags()) == {str(n): 1 for n in range(1100)}


def test_answers_larger_than_one_message_arrive_whole(client):
    ids = client.commit(Memory("x" * 900_000, vector=[1, n]) for n in range(6)).ids
    assert len(client.get_many(ids)) == 6
    assert len(client.search(vector=[1, 0])) == 6
    assert [len(hits) for hits in client.search_many([Search(vector=[1, 0])] * 2)] == [6, 6]


def test_search_many_answers_in_order_around_a_bad_search(client):
    client.upsert(Memory(f"word{n}", id=str(n), vector=[1, n]) for n in range(40))
    *answers, bad, last = client.search_many(
        [*(f"word{n}" for n in range(40)), Search(vector=[1]), Search(vector=[1, 0], limit=1)]
    )
    assert [hits[0].memory.id for hits in answers] == [str(n) for n in range(40)]
    assert bad == Rejection(40, "VECTOR_SIZE_MISMATCH", bad.message)
    assert (last.mode, last[0].similarity) == ("vector", pytest.approx(1))


def test_delete_and_purge_say_how_many_they_erased(client):
    client.commit(Memory("text", id=id, scope=f"/{id}") for id in ["ab", "a", "b", "c"])
    assert client.delete("ab") == 1
    assert client.delete([]) == 0
    assert client.purge({"scope": "/a"}, dry_run=True) == 1
    assert client.purge({"scope": "/a"}) == 1
    with pytest.raises(memoryd.InvalidArgumentError):
        client.purge()
    assert client.purge(everything=True) == 2
    assert client.describe() == memoryd.Summary(0, None, None)


def test_spaces_are_created_listed_and_dropped(client):
    assert client.create_space("notes", vector_size=2, own_vectors=True).vector_size == 2
    with pytest.raises(memoryd.AlreadyExistsError):
        client.create_space("notes")
    notes = client.with_options(space="notes")
    notes.add("text")
    assert {each.name: each.memory_count for each in client.spaces()} == {"default": 0, "notes": 1}
    assert client.drop_space("notes") == 1
    with pytest.raises(memoryd.NotFoundError) as raised:
        notes.search("text")
    assert raised.value.reason == "SPACE_NOT_FOUND"


@pytest.mark.parametrize(
    "options", [{"tenant": None}, {"tenant": ""}, {"tenant": "é"}, {"space": None}]
)
def test_an_unset_tenant_or_space_never_means_the_default(client, options):
    with pytest.raises(memoryd.InvalidArgumentError):
        client.with_options(**options)


@pytest.mark.parametrize("call", [Client.count, lambda client: client.upsert([Memory("text")])])
def test_a_server_that_never_answers_is_a_deadline_error(call):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.1) as client,
        pytest.raises(memoryd.DeadlineExceededError),
    ):
        call(client)


def test_importing_the_client_loads_neither_numpy_nor_the_server():
    code = "import sys, memoryd; print({'numpy', 'memoryd_server'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "use",
    [
        lambda client: client.add("text"),
        lambda client: client.search("text"),
        lambda client: client.upsert([Memory("text")]),
        lambda client: client.with_options(space="other").count(),
        Client.watch,
    ],
)
def test_a_closed_client_says_so(client, use):
    client.close()
    with pytest.raises(memoryd.FailedPreconditionError, match="the client is closed"):
        use(client)
