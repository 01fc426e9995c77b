"""Deduplication on write."""

import time

import pytest

from memoryd.v1.memory_pb2 import Vector
from memoryd_conformance.api import (
    at,
    delete,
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
from memoryd_conformance.past import DAY, days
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


DIFFERENT = [
    ("Take 5 mg a day", "Take 10 mg a day"),
    ("Bob is allergic to peanuts", "Bob is not allergic to peanuts"),
    ("Mia owes Leo", "Leo owes Mia"),
    ("The limit is 5 mW", "The limit is 5 MW"),
    ("It is -5 outside", "It is 5 outside"),
    ("The dose is .5", "The dose is 5"),
    ("The code is aB", "The code is Ab"),
    ("Ann left.", "Ann left?"),
    ("Her blood type is A", "Her blood type is"),
    ("ฉันแพ้ถั่วลิสง", "พรุ่งนี้ฝนจะตก"),
    ("🥜", "🦐"),
]


@pytest.mark.parametrize("vector", [None, (1, 0)], ids=["embedded", "own"])
def test_a_cosine_alone_drops_and_merges_nothing(api, vector):
    firsts, seconds = (
        [memory("", pair[side], vector, scope=f"/{n}") for n, pair in enumerate(DIFFERENT)]
        for side in (0, 1)
    )
    dedupe = {"min_similarity": 0.9}
    assert not api.upsert(*firsts, *seconds, dedupe=dedupe, space="together").duplicates
    api.upsert(*firsts)
    assert not api.upsert(*seconds, dedupe=dedupe).duplicates
    api.set_policy(merge_similarity=0.9)
    assert not api.run_upkeep().merges
    assert len(api.search("anything", vector=vector, limit=100)) == 2 * len(DIFFERENT)


def test_case_spacing_and_punctuation_make_no_other_fact(api):
    api.upsert(memory("a", "The user doesn't take 5 mg"))
    again = "user doesn\u2019t  take 5 mg.", "USER DOESN'T TAKE 5 mg!"
    assert api.upsert(*(memory("", each) for each in again), dedupe=SIMILAR).ids == ["a", "a"]


@EITHER_WAY
def test_another_speaker_or_other_bare_metadata_is_another_fact(api, dedupe):
    api.upsert(memory("mia", "I am vegan", source="Mia"), memory("five", "", metadata={"mg": 5}))
    new = memory("leo", "I am vegan", source="Leo"), memory("ten", "", metadata={"mg": 10})
    assert api.upsert(*new, dedupe=dedupe).ids == ["leo", "ten"]
    api.set_policy(merge_similarity=0.95)
    assert not api.run_upkeep().merges


@EITHER_WAY
@pytest.mark.parametrize("in_one_batch", [False, True])
def test_the_memory_that_stands_in_lasts_as_long_as_its_duplicate(api, dedupe, in_one_batch):
    brief = memory("a", ttl=days(1), importance=0.2)
    again = [memory(pinned=True, importance=0.7), memory(ttl=days(2), importance=0.1)]
    if not in_one_batch:
        api.upsert(brief)
    assert set(api.upsert(*[brief] * in_one_batch, *again, dedupe=dedupe).ids) == {"a"}
    (kept,) = api.list()
    assert (kept.HasField("ttl"), kept.HasField("expire_time")) == (False, False)
    assert (kept.pinned, kept.importance) == (True, 0.7)


@EITHER_WAY
def test_of_two_expiries_a_duplicate_leaves_the_later(api, dedupe):
    start = time.time()
    soon, late = at(start + 5 * DAY), at(start + 50 * DAY)
    api.upsert(memory("slides", ttl=days(1)), memory("fixed", scope="/f", expire_time=soon))
    new = [memory(ttl=days(n)) for n in (9, 3)]
    new += [memory(scope="/f", expire_time=end) for end in (late, soon)]
    # Neither of these two outlasts the other, however they are used.
    new.append(memory("beside", scope="/f", ttl=days(1)))
    assert api.upsert(*new, dedupe=dedupe).ids == ["slides", "slides", "fixed", "fixed", "beside"]
    slides, fixed = api.get("slides", "fixed")
    assert (slides.ttl.seconds, fixed.expire_time) == (9 * DAY, late)
    assert slides.expire_time.seconds >= int(start) + 9 * DAY


@EITHER_WAY
def test_imported_history_keeps_its_memories_and_names_no_missing_one(api, dedupe):
    api.upsert(memory("now", "Oslo"))
    history = (
        memory("first", "Oslo", superseded_by="second"),
        memory("second", "Lima", [0, 1], superseded_by="third"),
        memory("third", "Oslo"),
    )
    assert api.upsert(*history, dedupe=dedupe).ids == ["first", "second", "now"]
    assert [each.superseded_by for each in api.get("first", "second")] == ["second", "now"]


def test_many_near_copies_in_a_batch_become_one_and_crowd_out_no_link(api):
    others = [memory(f"other{n}", f"other {n}", towards(30 + n)) for n in range(3)]
    copies = [memory(f"copy{n}", vector=towards(n / 20)) for n in range(200)]
    last = memory("last", "last", towards(10))
    api.upsert(*others, *copies, last, dedupe=SIMILAR, link_similarity=0.9)
    assert api.count() == 5
    linked = {each.to_id for each in api.edges() if each.from_id == "last"}
    assert linked == {"copy0", *ids(others)}


def test_a_put_is_compared_with_what_the_commit_has_left_so_far(api):
    names = "erased", "turned", "reworded", "replaced"
    api.upsert(*(memory(id, id, towards(90 * n), scope="/s") for n, id in enumerate(names)))
    before = (
        delete("erased"),
        patch("turned", vector=towards(45)),
        patch("reworded", content="other"),
        supersede("replaced", memory("heir", "replaced", towards(270))),
    )
    new = (
        memory(f"new{n}", id, towards(angle), scope="/s")
        for n, (id, angle) in enumerate(zip(names, (0, 90, 180, 270), strict=True))
    )
    response = api.commit(*before, *map(put, new), dedupe=SIMILAR, link_similarity=0.7)
    assert response.ids[4:] == ["new0", "new1", "new2", "heir"]
    linked = [(e.from_id, e.to_id) for e in api.edges() if e.relation == "related_to"]
    assert linked == [("new0", "turned"), ("new1", "turned"), ("new2", "reworded")]
