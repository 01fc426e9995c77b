from collections import Counter

import grpc
import pytest

from memoryd import Client
from memoryd_conformance.api import KEYWORD, at, details, ids, memory, patch, refused, text
from memoryd_conformance.threads import meanwhile
from memoryd_server.engine import reembedding
from memoryd_server.errors import SetupError
from support import plugins
from support.operating import command, serving, start
from support.plugins import HashedEmbedder
from support.waiting import eventually

OLD, NEW = HashedEmbedder("8"), HashedEmbedder("12")
COUNT = 300


@pytest.fixture
def env(tmp_path, monkeypatch):
    variables = plugins.install(tmp_path / "plugins")
    monkeypatch.syspath_prepend(tmp_path / "plugins")
    return variables


@pytest.fixture
def store_url(request):
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return "sqlite"


@pytest.fixture
def served(env, tmp_path, store_url):
    """A server with the old model, and a tenant whose memories tie in every order but arrival."""
    with serving(tmp_path / "data", store=store_url, embedder=OLD.model) as (server, tenant):
        api = tenant()
        api.upsert(*(text(f"m{COUNT - n}", f"same {n}", tags=["t"]) for n in range(COUNT)))
        yield server.engine.store, api


class Watched(HashedEmbedder):
    """The new model, which calls `midway` once, while it works on its second batch."""

    def __init__(self, midway, size="12"):
        super().__init__(size)
        self.batches, self._midway = 0, midway

    def embed(self, texts):
        self.batches += 1
        if self.batches == 2:
            self._midway()
        return super().embed(texts)


def reembed(store, embedder=NEW, replace_own_vectors=False):
    work = reembedding.Reembedding(store, embedder, replace_own_vectors, lambda *_: None)
    return work.run("default", "default")


def interrupt():
    raise KeyboardInterrupt


def leave_half_done(store, size="12"):
    with pytest.raises(KeyboardInterrupt):
        reembed(store, Watched(interrupt, size))


def assert_moved(store, api):
    assert [(s.vector_model, s.vector_size) for s in api.spaces()] == [(NEW.model, 12)]
    memories = api.list(with_vectors=True, page_size=1000)
    assert api.count() == len(memories)
    for each in memories:
        assert each.vector == (NEW.embed_query(each.content).tolist() if each.content else [])
    assert ids(api.search(vector=NEW.embed_query("same 77"), limit=1)) == [f"m{COUNT - 77}"]
    assert len(store.spaces()) == 1


def all_contents(store):
    """Of every space, with a name or without."""
    spaces = store.spaces()
    with store.read("default") as reader:
        return [record.memory.content for space in spaces for record in reader.by_arrival(space)]


def test_only_the_vectors_change(served):
    store, api = served
    api.upsert(text("wordless", "", metadata={}), text("gone", "x", expire_time=at(1)))

    def rest():
        memories = api.list()
        for each in memories:
            each.vector_model = ""
        return memories, ids(api.search("same", mode=KEYWORD, limit=COUNT)), api.tags()

    before = rest()
    assert reembed(store) == COUNT + 1
    assert_moved(store, api)
    assert rest() == before
    with refused("MODEL_MISMATCH", code="FAILED_PRECONDITION"):
        api.search("text for the old model")
    api.upsert(memory("later", "same 0", NEW.embed_query("same 0")))
    assert ids(api.search(vector=NEW.embed_query("same 0"), limit=2)) == [f"m{COUNT}", "later"]
    assert reembed(store) is None


def test_history_edges_and_artifacts_stay_with_their_memories(env, tmp_path):
    with serving(tmp_path, embedder=OLD.model) as (server, _), Client(server.address) as client:
        client.commit([{"id": "a", "content": "first"}, {"id": "b", "content": "other"}])
        client.update("a", "second")
        client.link("a", "b")
        client.put_artifact(b"bytes", key="file", memory_id="a")
        edges = list(client.edges())
        for size in ("12", "16"):
            reembed(server.engine.store, HashedEmbedder(size))
            assert [version.content for version in client.history("a")] == ["second", "first"]
            assert list(client.edges()) == edges
            assert client.get_artifact("file") == b"bytes"


def test_a_killed_run_resumes_without_embedding_again_what_was_done(served, env, tmp_path):
    store, api = served
    texts = tmp_path / "texts"
    flags = ("--data", tmp_path / "data", "--embedder", NEW.model, "--embedder-url", texts)
    with start("reembed", *flags, env=env | {"HANG_AT": "same 299"}) as process:
        try:
            eventually(lambda: texts.exists() and "same 299" in texts.read_text())
        finally:
            process.kill()
    assert ids(api.search(vector=OLD.embed_query("same 5"), limit=1)) == [f"m{COUNT - 5}"]
    api.commit(patch(f"m{COUNT}", content="edited"))
    texts.unlink()
    assert f"Moved {COUNT} memories" in command("reembed", *flags, env=env)
    assert texts.read_text().splitlines() == ["edited", *(f"same {n}" for n in range(256, 300))]
    assert_moved(store, api)


def test_changes_to_memories_that_are_done_or_in_hand_are_not_lost(served):
    store, api = served

    def change():
        for done_or_in_hand in (1, 130):
            api.commit(patch(f"m{COUNT - done_or_in_hand}", content="edited"))
            api.delete(f"m{COUNT - done_or_in_hand - 1}")
        api.upsert(text(f"m{COUNT - 2}", "born again"), text("new", "new"))

    assert reembed(store, Watched(change)) == COUNT
    assert_moved(store, api)
    contents = Counter(all_contents(store))
    assert (contents["edited"], contents["born again"], contents["new"]) == (2, 1, 1)
    assert not contents.keys() & {"same 1", "same 2", "same 130", "same 131"}


@pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)
def test_it_finishes_under_steady_writes_and_loses_none(served):
    store, api = served
    acknowledged = []

    def write(n):
        try:
            acknowledged.extend(api.upsert(text(f"w{n}", f"written {n}")).ids)
        except grpc.RpcError as error:
            if details(error)[0].reason not in ("MODEL_MISMATCH", "BACKEND_UNAVAILABLE"):
                raise

    class Slow(HashedEmbedder):
        def embed(self, texts):
            """A write lands during every batch, until writes are held back."""
            write(f"during{len(acknowledged)}")
            return super().embed(texts)

    with meanwhile(write):
        reembed(store, Slow("12"))
    assert_moved(store, api)
    assert len(api.get(*acknowledged)) == len(acknowledged) == api.count() - COUNT


def test_callers_own_vectors_are_replaced_only_on_request_and_never_dropped(served):
    store, api = served
    api.upsert(memory("own", "words", [1] * 8), memory("bare", "", [2] * 8))
    with pytest.raises(SetupError, match=r"'own'.*--replace-own-vectors"):
        reembed(store)
    with pytest.raises(SetupError, match=r"'bare'.*no text"):
        reembed(store, replace_own_vectors=True)
    assert [m.vector for m in api.get("own", "bare", with_vectors=True)] == [[1] * 8, [2] * 8]
    api.delete("bare")
    reembed(store, replace_own_vectors=True)
    assert_moved(store, api)


def test_erasing_reaches_the_copies_of_an_unfinished_run(served):
    store, api = served
    leave_half_done(store)
    assert all_contents(store).count("same 0") == 2
    api.delete(f"m{COUNT}")
    assert "same 0" not in all_contents(store)
    api.drop_space("default")
    assert all_contents(store) == []


def test_an_unfinished_run_can_be_cancelled_or_overtaken_by_another_model(served, tmp_path):
    store, api = served
    leave_half_done(store)
    assert command("reembed", "--cancel", "--data", tmp_path / "data") == "Cancelled.\n"
    assert len(all_contents(store)) == COUNT
    leave_half_done(store, size="20")
    reembed(store)
    assert_moved(store, api)


def test_a_restore_during_the_run_wins(served):
    store, api = served
    saved = api.save()
    with pytest.raises(SetupError, match="dropped or restored"):
        reembed(store, Watched(lambda: api.restore(saved, replace=True)))
    assert [space.model for space in store.spaces()] == [OLD.model]
