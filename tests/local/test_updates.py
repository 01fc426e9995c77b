"""An update reaches the centre as its changes alone."""

import pytest

import memoryd
from memoryd_server.local import sync


@pytest.mark.parametrize("adopted", [False, True])
def test_a_memory_that_is_erased_before_its_update_arrives_stays_erased(
    open_worker, central, adopted, monkeypatch, caplog
):
    central.add("secret", id="a", scope="/ann")
    worker = open_worker()
    worker.update("a", tags=["x"])
    worker.update("a", "still secret")
    if adopted:
        monkeypatch.setattr(worker, "flush", lambda: None)
        assert worker.close().count == 1
        worker = open_worker()
    central.purge({"scope": "/ann"})
    assert worker.flush().count == 0
    assert (central.count(), worker.get("a")) == (0, None)
    assert "'a' is dropped" in caplog.text


def test_an_update_made_during_the_flush_of_its_memory_does_not_bring_that_back(
    worker, central, monkeypatch
):
    def deliver_and_update(centre, changes):
        outcome = deliver(centre, changes)
        worker.update("a", scope="/bob")
        return outcome

    deliver = sync.deliver
    worker.add("secret", id="a", scope="/ann")
    with monkeypatch.context() as patched:
        patched.setattr(sync, "deliver", deliver_and_update)
        assert worker.flush().count == 1
    assert central.delete("a") == 1
    assert (worker.flush().count, central.count()) == (0, 0)


def test_an_update_undoes_no_change_to_another_field(worker, central):
    central.add("tea", id="a", vector=[1, 0], metadata={"n": 1, "old": {"x": 1}, "kept": None})
    worker.update("a", tags=["x"], metadata={"n": 2**70, "old": None})
    worker.update("a", metadata={"old": {"y": 2}})
    worker.update("a", metadata={"old": {"z": 3}}, ttl="1d")
    central.update("a", "coffee", metadata={"theirs": 1})
    central.forget("a")
    assert worker.flush().count == 0
    stored = central.get("a", with_vectors=True)
    assert (stored.content, stored.tags, stored.forgotten) == ("coffee", ["x"], True)
    assert stored.metadata == {"n": 2**70, "kept": None, "old": {"y": 2, "z": 3}, "theirs": 1}
    assert (stored.vector, stored.ttl.days) == ([1, 0], 1)

    worker.update("a", metadata=None)
    worker.update("a", metadata={"only": 1}, vector=[0, 1])
    worker.flush()
    stored = central.get("a", with_vectors=True)
    assert (stored.metadata, stored.vector) == ({"only": 1}, [0, 1])


@pytest.mark.parametrize("steps", ["move", "add move", "move add", "add move add"])
def test_an_update_of_the_scope_moves_the_memory(worker, central, steps):
    central.add("old", id="a", scope="/ann")
    scope = "/ann"
    for step in steps.split():
        if step == "move":
            worker.update("a", scope=(scope := "/bob"))
        else:
            worker.add("new", id="a", scope=scope)
    assert worker.flush().count == 0
    stored = central.get("a")
    assert (stored.scope, stored.content) == ("/bob", "new" if "add" in steps else "old")


def test_an_id_in_another_scope_is_refused_here_or_by_the_centre(worker, central):
    worker.add("Carlos", id="profile", scope="/carlos")
    with pytest.raises(memoryd.ConflictError, match="another scope"):
        worker.add("Maya", id="profile", scope="/maya")
    worker.flush()
    worker.add("Maya", id="profile", scope="/maya")
    assert [each.error.reason for each in worker.flush().refusals] == ["CONFLICT"]
    assert central.get("profile").content == "Carlos"


@pytest.mark.parametrize("flushed", [False, True])
def test_a_memory_that_is_read_and_written_back_keeps_its_vector(worker, central, flushed):
    worker.add("tea", id="a", vector=[1, 0])
    if flushed:
        worker.flush()
    read = worker.get("a")
    read.tags = ["x"]
    worker.upsert([read])
    worker.flush()
    stored = central.get("a", with_vectors=True)
    assert (stored.tags, stored.vector) == (["x"], [1, 0])
