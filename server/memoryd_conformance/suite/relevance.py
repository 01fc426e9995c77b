"""Relevance says whether a hit bears on the query at all."""

import math

import pytest

from memoryd_conformance.api import HYBRID, KEYWORD, VECTOR, ids, refused, text

_WORK_NOTES = (
    "The billing service is deployed on Tuesdays",
    "My manager wants the quarterly report by Friday",
    "The staging database is reset every night",
    "We chose Kotlin for the new dashboard",
    "Code reviews need two approvals",
    "The office is closed on public holidays",
)


@pytest.mark.parametrize("mode", [HYBRID, KEYWORD, VECTOR])
def test_a_subject_that_was_never_stored_finds_nothing_relevant(api, mode):
    api.upsert(*(text(str(n), note) for n, note in enumerate(_WORK_NOTES)))
    assert all(hit.relevance < 0.1 for hit in api.search("What is my blood type?", mode=mode))
    assert api.search("What is my blood type?", mode=mode, min_relevance=0.2) == []
    (hit,) = api.search("When is the billing service deployed?", mode=mode, min_relevance=0.2)
    assert (hit.memory.id, hit.relevance > 0.9) == ("0", True)


def test_without_min_relevance_a_search_still_fills_its_limit(api):
    api.upsert(*(text(str(n), note) for n, note in enumerate(_WORK_NOTES)))
    assert len(api.search("What is my blood type?", limit=4)) == 4


def test_a_lone_hit_has_a_relevance_that_tells_a_match_from_none(api):
    api.upsert(text("seat", "Zoë prefers aisle seats"))
    assert api.search("where does she like to sit on a plane?")[0].relevance > 0.5
    assert api.search("how do I renew a TLS certificate?")[0].relevance < 0.05


def test_unrelated_text_in_a_script_that_the_model_does_not_know_is_not_relevant(api):
    api.upsert(text("doctor", "أختي تعمل طبيبة في المستشفى"), text("key", "المفتاح تحت السجادة"))
    assert api.search("متى يغادر القطار؟", min_relevance=0.2) == []
    assert ids(api.search("أين المفتاح؟", min_relevance=0.2)) == ["key"]


def test_an_exact_identifier_is_relevant_whatever_its_vector(api):
    api.upsert(text("code", "The pump stopped overnight, and the panel showed E4417 until morning"))
    assert ids(api.search("E4417", min_relevance=0.8)) == ["code"]


@pytest.mark.parametrize("value", [-0.1, 1.1, math.nan])
def test_min_relevance_is_from_0_to_1(api, value):
    with refused("INVALID_FIELD", "min_relevance"):
        api.search("tea", min_relevance=value)
