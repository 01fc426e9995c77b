"""A long text is ranked by its best passage, and a hit says which that is."""

import pytest

from memoryd_conformance.api import HYBRID, KEYWORD, VECTOR, ids, memory, text
from memoryd_conformance.prose import lease, minutes

_FACT = "Rosa cannot eat shellfish, so the caterer must be told. "
_MINUTES = minutes(45) + _FACT + minutes(40, 45)
_ON_ROSA = (
    "Rosa loves ramen",
    "Rosa likes to eat lunch early",
    "Rosa baked a cake for the team",
    "Rosa's favourite food is pizza",
    "Rosa cooks dinner on Sundays",
)


def _minutes_and_facts(api):
    api.upsert(text("minutes", _MINUTES))
    api.upsert(*(text(str(n), fact) for n, fact in enumerate(_ON_ROSA)))


@pytest.mark.parametrize("small_talk", [0, 80])
def test_a_long_text_does_not_win_what_it_is_not_about(api, small_talk):
    said = [
        "Hi! I'm Maya Okafor",
        lease(),
        *(f"Thanks, point {n} is fine" for n in range(small_talk)),
    ]
    api.upsert(*(text(str(n), each, thread="chat", source="user") for n, each in enumerate(said)))
    assert ids(api.search("what's my name?"))[0] == "0"
    assert ids(api.search("how much notice must the landlord give?"))[0] == "1"


@pytest.mark.parametrize("mode", [HYBRID, KEYWORD])
def test_a_long_text_is_found_by_one_sentence_and_gives_its_passage(api, mode):
    _minutes_and_facts(api)
    first, second, *_ = api.search("What can't Rosa eat?", mode=mode, min_relevance=0.2)
    passage = first.passage
    assert first.memory.id == "minutes"
    assert _FACT in passage.text
    assert passage.text == _MINUTES[passage.start : passage.end]
    assert len(passage.text) < 750
    assert (second.passage.text, second.passage.start) == (second.memory.content, 0)


def test_a_passage_is_placed_in_code_points(api):
    content = "🦀 é 北京。" * 200 + "The needle is here. " + "🦀 é 北京。" * 200
    api.upsert(memory("a", content))
    passage = api.search("needle")[0].passage
    assert "needle" in passage.text
    assert passage.text == content[passage.start : passage.end]


@pytest.mark.parametrize("mode", [HYBRID, VECTOR])
def test_a_match_by_meaning_alone_gives_the_passage_of_its_window(api, mode):
    birds = "Penguins swim in Antarctic waters and raise their chicks on the ice. " * 8
    api.upsert(text("long", minutes(100) + minutes(70) + birds + minutes(100)))
    passage = api.search("birds near the south pole", mode=mode)[0].passage
    assert "Penguins" in passage.text
    assert len(passage.text) < 2500


def test_words_that_lie_far_apart_are_no_match_for_words_in_one_passage(api):
    scattered = f"kiln {minutes(30)} glaze {minutes(30)} cobalt"
    api.upsert(*(memory(f"far{n}", scattered) for n in range(60)))
    api.upsert(memory("near", f"{minutes(40)} cobalt glaze for the kiln {minutes(60)}"))
    assert ids(api.search("kiln glaze cobalt", limit=1)) == ["near"]


def test_a_passage_scores_the_same_in_a_text_of_any_length(api):
    passage = f"{'needle ' * 2}{'hay ' * 121}.\n"
    api.upsert(*(memory(str(n), passage + f"{'hay ' * 124}..\n\n" * n) for n in (1, 40)))
    short, long = (hit.score for hit in api.search("needle"))
    assert long == pytest.approx(short, rel=0.01)


@pytest.mark.parametrize("room", [500, 80])
def test_a_hit_that_is_too_long_for_the_budget_comes_as_its_passage(api, room):
    _minutes_and_facts(api)
    first, *rest = api.search("What can't Rosa eat?", max_characters=room)
    assert (first.memory.id, first.memory.content, first.content_omitted) == ("minutes", "", True)
    assert _FACT in first.passage.text
    assert first.passage.text == _MINUTES[first.passage.start : first.passage.end]
    assert len(first.passage.text) + sum(len(hit.memory.content) for hit in rest) <= room
    assert not any(hit.content_omitted for hit in rest)


def test_a_changed_text_loses_its_old_passages(api):
    api.upsert(memory("a", minutes(40) + "needle"), memory("b", "needle " + minutes(40)))
    api.upsert(memory("a", "needle " + minutes(90)))
    api.delete("b")
    (hit,) = api.search("needle")
    assert (hit.memory.id, hit.passage.start) == ("a", 0)
