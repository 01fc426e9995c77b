import pytest

import memoryd
from memoryd import Hit, Hits, Memory, Search
from memoryd_server.local.merging import merged


def ids(found):
    return [getattr(each, "memory", each).id for each in found]


def test_local_changes_and_deletes_win_in_every_read(open_worker, central, index):
    central.upsert(Memory("red apple", id=id, vector=[1, 0]) for id in ("kept", "edited", "gone"))
    worker = open_worker(index=index)
    worker.add("green pear", id="edited", vector=[0, 1])
    worker.add("red cherry", id="new", vector=[1, 1])
    worker.delete("gone")

    for _ in ("before the flush", "after it"):
        assert worker.get("gone") is None
        assert worker.get("edited").content == "green pear"
        assert ids(worker.get_many(["new", "gone", "kept", "new"])) == ["new", "kept"]
        assert ids(worker.list()) == ["new", "edited", "kept"]
        assert ids(worker.list(limit=2)) == ["new", "edited"]
        assert sorted(ids(worker.search("red"))) == ["kept", "new"]
        hits = worker.search(vector=[1, 0])
        assert ids(hits) == ["kept", "new", "edited"]
        assert [hit.score for hit in hits] == pytest.approx([1, 0.5**0.5, 0], abs=1e-5)
        assert hits.outage is None
        assert worker.flush().count == 0


def test_a_memory_changed_out_of_a_filter_does_not_come_back_from_the_centre(worker, central):
    central.add("task", id="a", tags=["open"], metadata={"x": 1})
    worker.update("a", tags=["done"], metadata={"y": 2})
    worker.update("a", "finished task")
    assert worker.list({"tags": "open"}) == worker.search("task", filter={"tags": "open"}) == []
    worker.flush()
    stored = central.get("a")
    assert (stored.content, stored.tags) == ("finished task", ["done"])
    assert stored.metadata == {"x": 1, "y": 2}


def test_a_deleted_memory_cannot_be_updated(worker, central):
    central.add("note", id="a")
    worker.delete("a")
    with pytest.raises(memoryd.NotFoundError):
        worker.update("a", "back")


def test_deleted_memories_do_not_crowd_others_out_of_a_limit(worker, central):
    central.upsert(Memory(id=f"{n:02}", vector=[1, n]) for n in range(30))
    worker.delete([f"{n:02}" for n in range(25)])
    assert ids(worker.search(vector=[1, 0], limit=2)) == ["25", "26"]
    assert ids(worker.list(limit=2)) == ["25", "26"]


def test_reads_say_when_the_centre_could_not_be_reached(open_worker, nowhere):
    worker = open_worker(nowhere, retry_for=0)
    worker.add("red apple", id="a")
    worker.update("a", tags=["fruit"])
    for found in (worker.search("apple"), worker.list(), worker.get_many(["a", "b"])):
        assert ids(found) == ["a"]
        assert isinstance(found.outage, memoryd.UnavailableError)
    assert worker.get("a").tags == ["fruit"]
    with pytest.raises(memoryd.UnavailableError):
        worker.get("b")
    with pytest.raises(memoryd.UnavailableError):
        worker.update("b", "unknown here")


def test_a_space_that_the_centre_lacks_reads_as_empty_until_a_flush_creates_it(
    open_worker, central
):
    worker = open_worker(space="notes")
    worker.delete("never")
    worker.add("note", id="a")
    assert (ids(worker.list()), worker.list().outage) == (["a"], None)
    assert worker.flush().count == 0
    assert ids(central.with_options(space="notes").list()) == ["a"]


def test_bad_input_is_refused_at_once_with_the_clients_own_errors(worker):
    with pytest.raises(memoryd.InvalidArgumentError, match="importance"):
        worker.add("note", importance=2)
    with pytest.raises(memoryd.InvalidArgumentError, match="limit"):
        worker.delete("x" * 2000)
    with pytest.raises(memoryd.InvalidArgumentError, match="neighbours is not offered"):
        worker.search("note", neighbours=1)
    assert worker.backlog.count == 0


def test_an_invalid_memory_is_named_by_its_place_in_the_input(worker):
    with pytest.raises(memoryd.InvalidArgumentError, match=r"^memories\[503\]"):
        worker.upsert([{"content": "note"}] * 503 + [{"content": "note", "importance": 2}])
    assert worker.backlog.count == 500


def side(mode, model, **scores):
    hits = Hits(Hit(Memory(id=id, vector_model=model), *pair) for id, pair in scores.items())
    hits.mode = mode
    return hits


def test_hybrid_hits_are_merged_by_cosine_and_each_side_keeps_its_order():
    local = side("hybrid", "m", a=(9, 0.5), b=(8, 0.1))
    central = side("hybrid", "m", x=(0.3, 0.6), y=(0.2, 0.9), z=(0.1, 0.2))
    hits = merged(Search("query", limit=4), local, central)
    assert ids(hits) == ["x", "y", "a", "z"]
    assert [hit.score for hit in hits] == [1, 1 / 2, 1 / 3, 1 / 4]


@pytest.mark.parametrize(("mode", "model"), [("keyword", "m"), ("vector", "another")])
def test_hits_whose_scores_do_not_compare_take_turns(mode, model):
    local = side(mode, "m", a=(0.2, 0.2), b=(0.1, 0.1))
    central = side(mode, model, x=(0.9, 0.9), y=(0.8, 0.8), z=(0.7, 0.7))
    assert ids(merged(Search("query"), local, central)) == ["a", "x", "b", "y", "z"]
