"""Deduplication on write."""

import pytest

from memoryd.v1.memory_pb2 import Vector
from memoryd_conformance.api import (
    at,
    edge,
    forget,
    ids,
    link,
    memory,
    patch,
    put,
    refused,
    supersede,
    text,
    towards,
)
from memoryd_conformance.threads import together

EQUAL, SIMILAR = {"equal_text": True}, {"min_similarity": 0.95}
EITHER_WAY = pytest.mark.parametrize("dedupe", [EQUAL, SIMILAR], ids=["equal", "similar"])


def test_equal_text_gets_the_existing_id_and_changes_nothing(api):
    api.upsert(memory("a", " likes tea\n"))
    before = api.get("a")
    contents = "likes tea", "Likes tea", "likes  tea", "\tlikes tea "
    response = api.upsert(
        *(memory(str(n), c, tags=["t"]) for n, c in enumerate(contents)), dedupe=EQUAL
    )
    assert (response.ids, response.duplicates) == (["a", "1", "2", "a"], [0, 3])
    assert api.get("a", "0", "3") == before
    assert api.upsert(memory("b", "likes tea")).ids == ["b"]


def test_a_similar_memory_gets_the_id_of_the_nearest(api):
    api.upsert(memory("a", vector=towards(0)), memory("b", vector=towards(20)))
    new = (memory(f"at{angle}", vector=towards(angle)) for angle in (3, 16, 40, -18))
    response = api.upsert(*new, dedupe=SIMILAR)
    assert (response.ids, response.duplicates) == (["a", "b", "at40", "a"], [0, 1, 3])


def test_text_is_embedded_to_find_its_duplicate(api):
    api.upsert(text("a", "Ann likes green tea."))
    new = text("b", "ann likes green tea"), text("c", "Bob rides a bicycle.")
    assert api.upsert(*new, dedupe=SIMILAR).ids == ["a", "c"]


def test_what_has_no_text_or_no_single_vector_is_no_duplicate(api):
    def unlike(prefix):
        return (
            memory(f"{prefix}zero", "", [0, 0]),
            memory(f"{prefix}long", "", extra_vectors=[Vector(values=[0, 1])]),
            memory(f"{prefix}bare", "", None, {"n": prefix}),
        )

    api.upsert(*unlike("old"))
    assert not api.upsert(*unlike("new"), memory("short", ""), dedupe=EQUAL | SIMILAR).duplicates


@EITHER_WAY
def test_a_duplicate_is_of_exactly_one_scope_space_and_tenant(api, other, dedupe):
    other.upsert(memory("theirs", scope="/a"))
    api.upsert(memory("aside", scope="/a"), space="side")
    api.upsert(*(memory(scope, scope=scope) for scope in ("/", "/a/b", "/ab", "/A")))
    assert api.upsert(memory("new", scope="/a"), dedupe=dedupe).ids == ["new"]
    assert api.upsert(memory(scope="a/"), memory(), dedupe=dedupe).ids == ["new", "/"]


@EITHER_WAY
def test_what_search_hides_has_no_duplicates(api, dedupe):
    api.upsert(*map(memory, ("forgotten", "old", "erased", "edited")), memory(expire_time=at(1)))
    api.commit(
        forget("forgotten"),
        supersede("old", memory("", "other", [0, 1])),
        patch("edited", content="other", vector=[0, 1]),
    )
    api.delete("erased")
    assert api.upsert(memory("new"), dedupe=dedupe).ids == ["new"]


@EITHER_WAY
def test_a_batch_is_deduplicated_within_itself_and_an_update_is_not(api, dedupe):
    api.upsert(memory("b", "other", [0, 1]))
    assert api.upsert(memory("a"), memory("twin"), dedupe=dedupe).ids == ["a", "a"]
    assert not api.upsert(memory("b"), dedupe=dedupe).duplicates
    assert {(each.id, each.content) for each in api.list()} == {("a", "text"), ("b", "text")}


@EITHER_WAY
def test_later_mutations_follow_a_duplicate_to_the_other(api, dedupe):
    api.upsert(memory("a"), memory("b", "other", [0, 1]))
    mutations = put(memory("twin")), patch("twin", tags=["t"]), link("twin", "b")
    response = api.commit(*mutations, dedupe=dedupe, request_id="r")
    assert (response.ids, response.duplicates) == (["a"] * 3, [0])
    assert (api.get("a")[0].tags, api.edges(), api.count()) == (["t"], [edge("a", "b")], 2)
    assert api.commit(*mutations, dedupe=dedupe, request_id="r") == response


@EITHER_WAY
def test_of_concurrent_duplicates_one_is_stored(api, dedupe):
    def write(_):
        facts = (memory("", f"fact {n}", towards(40 * n)) for n in range(8))
        return [api.upsert(fact, dedupe=dedupe) for fact in facts]

    by_fact = list(zip(*together(write, range(6)), strict=True))
    stored = [{response.ids[0] for response in responses} for responses in by_fact]
    assert sorted(id for each in stored for id in each) == sorted(ids(api.list()))
    assert api.count() == 8
    assert [sum(len(r.duplicates) for r in responses) for responses in by_fact] == [5] * 8


@pytest.mark.parametrize("similarity", [1.5, -2, float("nan")])
def test_a_similarity_that_no_cosine_has_is_refused(api, similarity):
    with api.unchanged():
        with refused("INVALID_FIELD", "min_similarity"):
            api.upsert(memory(), dedupe={"min_similarity": similarity})
        with refused("INVALID_FIELD", "link_similarity"):
            api.upsert(memory(), link_similarity=similarity)
