import asyncio
import json
import os
import subprocess
import sys
from asyncio import run

import pytest

pytest.importorskip("strands", reason="Strands' adapters are tested by `make test-frameworks`")

from strands import Agent
from strands.memory import MemoryManager
from strands.models import Model
from strands.session.snapshot_session_manager import SnapshotSessionManager
from strands.types.exceptions import StorageError
from strands.vended_memory_stores.file_memory_store import FileMemoryStore
from strands.vended_memory_stores.test_memory_store import TestMemoryStore

from memoryd import Client
from memoryd.frameworks.strands import MemorydStorage, MemorydStore
from memoryd_conformance.process import ServerProcess


class Scripted(Model):
    """Makes the given tool calls, one a turn, and then says "done"."""

    def __init__(self, *calls):
        self.calls = list(calls)
        self.seen = ""

    def get_config(self):
        return {}

    def update_config(self, **config):
        pass

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        self.seen = str(messages)
        start, delta, reason = {}, {"text": "done"}, "end_turn"
        if self.calls:
            name, arguments = self.calls.pop(0)
            start = {"toolUse": {"name": name, "toolUseId": f"call{len(self.calls)}"}}
            delta, reason = {"toolUse": {"input": json.dumps(arguments)}}, "tool_use"
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": start}}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": reason}}


@pytest.fixture
def store(client):
    return MemorydStore(client, name="notes")


@pytest.fixture
def storage(client):
    return MemorydStorage(client)


def contents(store, query):
    return [entry.content for entry in run(store.search(query))]


def test_what_one_agent_adds_is_given_to_the_next(store):
    def talk(message, *calls):
        model = Scripted(*calls)
        manager = MemoryManager(stores=[store], add_tool_config=True)
        Agent(model=model, memory_manager=manager, callback_handler=None)(message)
        return model.seen

    talk("Note this.", ("add_memory", {"entries": ["Ann has a puppy named Miso"]}))
    assert "Miso" in talk("What is her dog called?")


def test_an_agents_session_resumes_from_storage(storage):
    def agent():
        sessions = SnapshotSessionManager("s1", storage=storage)
        return Agent(model=Scripted(), session_manager=sessions, callback_handler=None)

    first = agent()
    first("one")
    first("two")
    texts = [message["content"][0]["text"] for message in agent().messages]
    assert texts == ["one", "done", "two", "done"]


def test_equal_text_added_at_once_is_stored_once(store):
    async def add_all():
        return await asyncio.gather(*(store.add("green tea" + " " * n, {"n": 1}) for n in range(8)))

    assert len({added.id for added in run(add_all())}) == 1
    [entry] = run(store.search("tea"))
    assert entry.metadata["n"] == 1


def test_blank_text_read_only_stores_and_bad_limits_are_refused(client, store):
    with pytest.raises(ValueError, match="blank"):
        run(store.add(" \n"))
    with pytest.raises(ValueError, match="not writable"):
        run(MemorydStore(client, name="notes", writable=False).add("tea"))
    with pytest.raises(ValueError, match="at least 1"):
        run(store.search("tea", {"max_search_results": 0}))
    assert contents(store, " ") == []


def test_names_and_namespaces_see_only_their_own_text(client, store):
    stores = [store, store.namespace("a", "b"), store.namespace("a/b"), store.namespace("a")]
    stores.append(MemorydStore(client, name="notes/a"))
    for number, each in enumerate(stores):
        run(each.add(f"tea {number}"))
    assert [contents(each, "tea") for each in stores] == [[f"tea {n}"] for n in range(5)]
    with pytest.raises(ValueError, match="empty"):
        store.namespace("")


def test_strands_own_store_reads_an_export(server, tenant, client, store, tmp_path):
    kept = run(store.add("thé vert", {"cups": 2}))
    client.with_options(space="strands").forget(run(store.add("thé noir")).id)
    path = tmp_path / "notes.json"
    command = [sys.executable, "-m", "memoryd_server", "export", "--format", "strands"]
    command += ["--server", server.address, "--tenant", tenant, "--space", "strands"]
    path.write_bytes(subprocess.check_output(command))

    theirs = TestMemoryStore(name="notes", path=str(path))
    [entry] = run(theirs.search("thé"))
    assert (entry.content, entry.metadata["cups"]) == ("thé vert", 2)
    assert run(theirs.add("thé vert")).id == kept.id
    assert len(json.loads(path.read_bytes())[0]["createdAt"]) == len("2025-03-14T09:30:00.000Z")


def test_any_bytes_are_read_back_and_leave_nothing_once_replaced_or_deleted(client, storage):
    for data in (b"", os.urandom(5 * 1024 * 1024), " é\0\n".encode(), b"\xff", b"a " * 40_000):
        run(storage.write("/a//b", data))
        assert run(storage.read("a/b")) == data
    space = client.with_options(space="strands-storage")
    assert len(list(space.history("a/b"))) == len(list(space.artifacts())) == 1
    run(storage.delete("a/b"))
    assert run(storage.read("a/b")) is None
    assert (space.count(), list(space.artifacts())) == (0, [])


def test_reads_among_concurrent_writes_see_a_whole_value(client, storage):
    values = [bytes([byte]) * 100 for byte in (1, 2, 250, 251, 252, 253)]

    async def write_and_read(value):
        await storage.write("k", value)
        return await storage.read("k")

    async def race():
        return await asyncio.gather(*map(write_and_read, values * 2))

    assert set(run(race())) <= set(values)
    run(storage.delete("k"))
    assert list(client.with_options(space="strands-storage").artifacts()) == []


def test_a_storage_namespace_lists_searches_and_clears_only_its_keys(storage):
    ann = storage.namespace("users").namespace("ann")
    run(ann.write("b.md", b"old coffee"))
    run(ann.write("b.md", b"green tea"))
    run(storage.write("users/anna/a.md", b"black tea"))
    assert run(storage.list("users/ann")) == ["users/ann/b.md", "users/anna/a.md"]
    assert run(storage.list("users/anna")) == ["users/anna/a.md"]
    assert run(ann.search("green"))[0].data == b"green tea"
    assert [hit.key for hit in run(ann.search("tea"))] == run(ann.list("")) == ["b.md"]
    assert run(ann.search("coffee")) == []
    with pytest.raises(StorageError):
        run(ann.read("../anna/a.md"))
    ann.clear()
    assert run(storage.list("")) == ["users/anna/a.md"]


def test_strands_adds_no_second_prefix_to_a_namespace(storage):
    files = FileMemoryStore(name="notes", storage=storage.namespace("mine"))
    run(files.add("Green tea"))
    assert run(storage.list("")) == ["mine/green-tea.md"]
    assert contents(files, "tea") == ["Green tea"]


def test_a_refusal_by_the_server_is_a_storage_error(storage):
    with pytest.raises(StorageError):
        run(storage.write("k" * 2000, b""))


def test_a_write_over_the_quota_leaves_no_artifact_to_fill_it(tmp_path):
    with (
        ServerProcess(tmp_path, "--embedder", "none", "--tenant-quota-mib", "1") as server,
        Client(server.address, space="files") as client,
    ):
        storage = MemorydStorage(client)
        run(storage.write("k", b"\xff"))
        # Its artifact fits, and its memory then does not.
        with pytest.raises(StorageError, match="quota"):
            run(storage.write("k", b"a " * 500_000))
        assert [artifact.size for artifact in client.artifacts()] == [1]
        assert run(storage.read("k")) == b"\xff"
