"""Versions, reads of the past, revert, supersede, forget and recover."""

import time

import pytest

from memoryd.v1 import history_service_pb2 as history
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import (
    KEYWORD,
    at,
    delete,
    edge,
    forget,
    ids,
    memory,
    outcome,
    patch,
    put,
    recover,
    refused,
    revert,
    supersede,
    text,
    where,
)
from memoryd_conformance.threads import together


def contents(memories):
    return [memory.content for memory in memories]


def test_each_version_says_who_wrote_it_and_when(api):
    api.as_user("ann").upsert(memory("a", "one", tags=["t"]))
    (first,) = api.get("a", with_vectors=True)
    api.upsert(memory("unrelated"))
    api.as_user("bob").commit(patch("a", content="two", vector=[0, 1]))
    api.upsert(memory("a", "three", version=9, updated_by="ann"))

    versions = api.versions("a", page_size=2, with_vectors=True)
    assert [(v.version, v.content, v.updated_by, v.revision) for v in versions] == [
        (3, "three", "", 4),
        (2, "two", "bob", 3),
        (1, "one", "ann", 1),
    ]
    assert [versions[0], versions[2]] == [*api.get("a", with_vectors=True), first]
    assert versions[1].vector == [0, 1]
    times = [version.update_time.ToNanoseconds() for version in versions]
    assert times == sorted(set(times), reverse=True)
    assert not any(version.vector for version in api.versions("a"))


def test_a_write_that_changes_nothing_makes_no_version(api):
    api.upsert(memory("a", "same"))
    api.upsert(memory("a", "same"))
    api.upsert(*api.get("a", with_vectors=True))
    api.commit(patch("a", content="same"), recover("a"))
    api.touch("a")
    api.rate("a")
    assert [version.version for version in api.versions("a")] == [1]


def test_a_write_with_an_expected_revision_shuts_out_a_rival_even_if_it_changes_nothing(api):
    api.upsert(memory("a"))
    api.commit(put(memory("a"), expected_revision=1))
    with refused("REVISION_MISMATCH", code="ABORTED"):
        api.commit(put(memory("a"), expected_revision=1))


def test_a_page_of_versions_leads_only_to_the_same_memorys_next(api):
    for n in range(3):
        api.upsert(memory("a", str(n)), memory("b", str(n)))
    page = api.history.ListVersions(history.ListVersionsRequest(id="a", page_size=1), **api.options)
    api.upsert(memory("a", "later"))
    assert contents(api.versions("a", page_token=page.next_page_token)) == ["1", "0"]
    with refused("INVALID_PAGE_TOKEN"):
        api.versions("b", page_token=page.next_page_token)
    with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
        api.versions("unknown")


def test_large_versions_fit_a_stock_client(api):
    for n in range(6):
        api.upsert(memory("a", str(n) * 1_000_000))
    assert [version.content[0] for version in api.versions("a")] == list("543210")


def test_get_reads_memories_as_of_a_revision_or_a_time(api):
    api.upsert(memory("a", "a1"), memory("erased"))
    api.upsert(memory("b", "b1"))
    api.commit(patch("a", content="a2"), patch("b", content="b2"))
    api.commit(patch("a", content="a3"), delete("erased"))
    asked = "b", "erased", "a"
    states = [[], ["a1"], ["b1", "a1"], ["b2", "a2"], ["b2", "a3"]]
    assert [contents(api.get(*asked, as_of_revision=n)) for n in range(5)] == states

    for version in (*api.versions("a"), *api.versions("b")):
        moment = version.update_time.ToNanoseconds()
        just_then, just_before = (at(*divmod(moment - n, 10**9)) for n in (0, 1))
        assert contents(api.get(*asked, as_of_time=just_then)) == states[version.revision]
        assert contents(api.get(*asked, as_of_time=just_before)) == states[version.revision - 1]


def test_a_version_that_is_no_longer_kept_is_out_of_range(api, server):
    with api.watch() as start:
        api.upsert(memory("a", "one"), memory("unchanged"))
    for content in ("two", "three"):
        api.upsert(memory("a", content))
    _, second, first = api.versions("a")
    while server.engine.store.trim_versions(second.update_time.ToNanoseconds() + 1):
        pass

    assert contents(api.versions("a")) == ["three", "two"]
    assert contents(api.get("a", as_of_revision=2)) == ["two"]
    assert ids(api.get("unchanged", as_of_revision=1)) == ["unchanged"]
    for attempt in (
        lambda: api.get("a", as_of_revision=1),
        lambda: api.get("a", as_of_time=first.update_time),
        lambda: api.commit(revert("a", 1)),
        lambda: api.watch(token=start.token).parts(),
    ):
        with refused("NO_LONGER_KEPT", code="OUT_OF_RANGE"):
            attempt()


def test_an_id_that_is_used_again_starts_a_new_history(api):
    api.upsert(memory("a", "old"), memory("b", "old"))
    api.delete("a")
    api.commit(put(memory("a", "new")), delete("b"), put(memory("b", "new")))
    for id in "ab":
        assert [(v.version, v.content) for v in api.versions(id)] == [(1, "new")]
    assert api.get("a", "b", as_of_revision=1) == []


def test_a_revert_makes_an_earlier_version_the_next_one(api):
    api.upsert(text("a", "tea at five", tags=["t"], metadata={"n": 1}), text("b", "a bus"))
    moved = text("a", "a red bicycle", scope="/moved", metadata={"m": 2})
    api.commit(put(moved, expected_revision=1))
    api.touch("a")
    api.as_user("ann").commit(revert("a", 1))

    now, _, first = api.versions("a", with_vectors=True)
    assert (now.version, now.updated_by, now.revision) == (3, "ann", api.revision())
    for field in ("content", "tags", "scope", "metadata_json", "vector", "create_time"):
        assert getattr(now, field) == getattr(first, field)
    assert api.get("a")[0].usage.access_count == 1
    assert ids(api.search("a hot drink", limit=1)) == ids(api.list(where("tags", eq="t"))) == ["a"]
    assert api.search("bicycle", mode=KEYWORD) == []


def test_search_finds_the_successor_and_the_old_memory_stays_reachable(api):
    api.upsert(memory("old", "lives in Oslo", scope="/ann"))
    response = api.commit(supersede("old", memory("", "lives in Rome")))
    (new,) = response.ids

    assert ids(api.search("lives", vector=[1, 0])) == ids(api.search("lives")) == [new]
    assert ids(api.search(vector=[1, 0], include_hidden=True)) == ["old", new]
    old, successor = api.get("old", new)
    assert (old.content, old.superseded_by, old.version) == ("lives in Oslo", new, 2)
    assert (successor.scope, successor.revision) == ("/ann", response.revision)
    assert api.edges() == [edge(new, "old", "updates")]
    assert api.get("old", as_of_revision=1)[0].superseded_by == ""
    api.commit(recover("old"))
    assert ids(api.search(vector=[1, 0])) == ["old", new]


def test_of_concurrent_successors_one_wins(api):
    api.upsert(memory("old"))

    def attempt(n):
        return outcome(lambda: api.commit(supersede("old", memory(f"new{n}"))).ids[0])

    *losers, winner = sorted(together(attempt, range(6)))
    assert losers == ["ABORTED"] * 5
    assert sorted(ids(api.list())) == [winner, "old"]
    assert api.get("old")[0].superseded_by == winner


def test_a_forgotten_memory_is_hidden_from_search_alone(api):
    api.upsert(memory("a", "word", scope="/s", tags=["t"]), memory("b", "word too", [1, 1]))
    searches = [{"vector": [1, 0]}, {"query": "word"}, {"query": "word", "vector": [1, 0]}]
    api.commit(forget("a"))
    for search in searches:
        assert ids(api.search(**search, limit=1)) == ["b"]
        assert ids(api.search(**search, include_hidden=True)) == ["a", "b"]
    assert api.get("a")[0].forgotten
    assert ids(api.list(Filter(scopes=["/s"]))) == ["a"]
    assert (api.count(), api.tags(), api.scopes()) == (2, [("t", 1)], [("/s", 1)])

    api.commit(recover("a"))
    assert [ids(api.search(**search)) for search in searches] == [["a", "b"]] * 3
    assert [version.forgotten for version in api.versions("a")] == [False, True, False]


def test_hidden_memories_neither_crowd_out_hits_nor_come_as_neighbours(api):
    hidden = [memory(f"h{n}", "word", thread="t", forgotten=True) for n in range(300)]
    api.upsert(memory("first", "word", [0, 1], thread="t"), *hidden)
    api.upsert(memory("last", "word", [-1, 1], thread="t"))
    assert ids(api.search(vector=[1, 0], limit=2)) == ["first", "last"]
    hits = api.search("word", vector=[1, 0], neighbours=2)
    seen = {each.id for hit in hits for each in (hit.memory, *hit.before, *hit.after)}
    assert seen == {"first", "last"}


BAD_CHANGES = {
    "forget nothing": (forget("unknown"), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "recover nothing": (recover("unknown"), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "revert nothing": (revert("unknown", 1), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "version 0": (revert("a", 0), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "future version": (revert("a", 9), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "supersede nothing": (supersede("unknown", memory()), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "supersede twice": (supersede("old", memory()), "CONFLICT", "ABORTED"),
    "successor's id taken": (supersede("a", memory("old")), "CONFLICT", "ABORTED"),
    "bad successor": (supersede("a", memory(importance=2)), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "stale successor": (
        supersede("a", memory(), expected_revision=1),
        "REVISION_MISMATCH",
        "ABORTED",
    ),
}


@pytest.mark.parametrize("case", BAD_CHANGES)
def test_a_bad_change_of_history_fails_its_whole_commit(api, case):
    mutation, reason, code = BAD_CHANGES[case]
    api.upsert(memory("old"))
    api.commit(supersede("old", memory("a")))
    with api.unchanged(), refused(reason, "mutations[1]", code=code):
        api.commit(put(memory("b")), mutation)


def _swept(api, id):
    revision = api.commit(patch(id, expire_time=at(1))).revision
    give_up_at = time.monotonic() + 60
    while api.revision() == revision:
        assert time.monotonic() < give_up_at
        time.sleep(0.05)


def _pruned(api, id):
    api.commit(patch(id, importance=0))
    api.set_policy(prune_below=0.1, prune_age={"nanos": 1})
    assert api.run_upkeep().pruned_ids == [id]


ERASURES = {
    "delete": lambda api, id: api.delete(id),
    "commit": lambda api, id: api.commit(delete(id)),
    "purge": lambda api, id: api.purge(where("id", eq=id)),
    "prune": _pruned,
    "expire": _swept,
}


@pytest.mark.parametrize("way", ERASURES)
def test_what_an_erased_memory_superseded_passes_to_its_successor_or_comes_back(api, way):
    api.upsert(memory("first"), memory("imported", superseded_by="third"))
    api.commit(supersede("first", memory("second")), supersede("second", memory("third")))
    ERASURES[way](api, "second")
    assert api.get("first")[0].superseded_by == "third"
    assert ids(api.search(vector=[1, 0])) == ["third"]
    with api.watch() as watch:
        ERASURES[way](api, "third")
        assert watch.story(api.revision())[-1] == ["deleted third", "put first", "put imported"]
    assert ids(api.search(vector=[1, 0])) == ["first", "imported"]
    assert [v.superseded_by for v in api.versions("first")] == ["", "third", "second", ""]
    api.commit(revert("first", 2))
    assert ids(api.search(vector=[1, 0])) == ["first", "imported"]


@pytest.mark.parametrize("in_a_commit", [False, True])
def test_erasing_several_successors_at_once_leaves_no_dead_id(api, in_a_commit):
    chain = {"a": "b", "b": "expired", "expired": "c", "c": "d", "d": "", "x": "y", "y": "x"}
    memories = [memory(id, superseded_by=successor) for id, successor in chain.items()]
    memories[2].expire_time.CopyFrom(at(1))
    api.upsert(*memories)
    api.commit(*map(delete, "cby")) if in_a_commit else api.delete(*"cby")
    assert {each.id: each.superseded_by for each in api.list()} == {"a": "d", "d": "", "x": ""}


def test_a_new_memory_under_an_old_successors_id_supersedes_nothing(api):
    api.upsert(memory("a", superseded_by="erased"), memory("b", superseded_by="expired"))
    api.upsert(memory("erased"), memory("expired", expire_time=at(1)))
    api.commit(delete("erased"), put(memory("erased")), put(memory("expired")))
    assert ids(api.search(vector=[1, 0])) == ["a", "b", "erased", "expired"]
