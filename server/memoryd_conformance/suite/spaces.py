"""Spaces, and where their vectors come from."""

import pytest

from memoryd_conformance.api import KEYWORD, VECTOR, ids, memory, refused, text
from memoryd_server.embedders import DEFAULT

MISMATCH = {"code": "FAILED_PRECONDITION"}


def test_spaces_are_created_listed_and_dropped(api):
    api.create_space("z", vector_size=3)
    api.upsert(memory("a"), memory("b"), space="a")
    api.upsert(memory("a", "other"), space="é")
    listed = [(s.name, s.vector_size, s.memory_count) for s in api.spaces(page_size=1)]
    assert listed == [("a", 2, 2), ("default", 0, 0), ("z", 3, 0), ("é", 2, 1)]
    with refused("VECTOR_SIZE_MISMATCH"):
        api.upsert(memory("a"), space="z")

    assert api.drop_space("a").deleted_count == 2
    with refused("SPACE_NOT_FOUND", code="NOT_FOUND"):
        api.drop_space("a")
    api.upsert(memory("c", vector=[1, 2, 3]), space="a")
    assert ids(api.search(vector=[1, 0, 0], space="a")) == ["c"]
    assert api.get("a", space="é")[0].content == "other"


def test_creating_a_space_twice_needs_exist_ok_and_the_same_shape(api):
    made = api.create_space("s", vector_size=2)
    assert api.create_space("s", own_vectors=True, exist_ok=True) == made
    for fields in ({"vector_size": 2}, {"vector_size": 3, "exist_ok": True}, {"exist_ok": True}):
        with refused("SPACE_EXISTS", code="ALREADY_EXISTS"):
            api.create_space("s", **fields)


def test_dropping_the_default_space_takes_its_name_and_empties_it(api):
    api.upsert(memory("a"))
    with refused("INVALID_FIELD", "space"):
        api.drop_space("")
    api.drop_space("default")
    assert api.list() == []
    assert api.upsert(memory("b", vector=[1, 2, 3])).revision == 3


def test_a_space_without_an_embedder_embeds_nothing(api):
    api.create_space("s", own_vectors=True)
    api.upsert(text("a", "word"), space="s")
    assert ids(api.search("word", vector=[1, 0], space="s")) == ["a"]
    api.upsert(memory("b"), space="s")
    assert [m.vector for m in api.get("a", "b", space="s", with_vectors=True)] == [[], [1, 0]]
    assert ids(api.search(vector=[1, 0], space="s")) == ["b"]


def test_a_stray_vector_cannot_spoil_an_embedded_space(api):
    assert api.create_space("s").vector_model == DEFAULT
    with refused("VECTOR_SIZE_MISMATCH", "384"):
        api.upsert(memory("a"), space="s")


def test_vectors_of_two_models_are_never_mixed(api):
    api.upsert(memory("a", "word", vector_model="another/model"))
    with refused("MODEL_MISMATCH", "'another/model'", DEFAULT, **MISMATCH):
        api.search("word")
    with refused("MODEL_MISMATCH", **MISMATCH):
        api.upsert(text("b", "word"))
    with refused("MODEL_MISMATCH", "'third'", **MISMATCH):
        api.upsert(memory("b", vector_model="third"))
    assert ids(api.search("word", mode=KEYWORD)) == ids(api.search(vector=[1, 0])) == ["a"]


def test_an_export_with_vectors_searches_the_same_in_a_new_tenant(api, other):
    contents = ["Ana is allergic to nuts", "The flight leaves at nine", "Bo likes green tea"]
    api.upsert(*(text(str(i), content) for i, content in enumerate(contents)))
    other.upsert(*api.export())
    scored = [[(h.memory.id, h.score) for h in t.search("what to drink")] for t in (api, other)]
    assert scored[0] == scored[1]
    assert scored[0][0][0] == "2"


@pytest.mark.parametrize("way", ["same tenant", "without its digest", "new tenant"])
def test_computed_vectors_that_come_back_with_new_content_are_computed_again(api, other, way):
    api.upsert(text("a", "the cat sleeps"))
    (edited,) = api.get("a", with_vectors=True)
    edited.content = "stock markets fell"
    if way == "without its digest":
        edited.vector_digest = ""
    target = other if way == "new tenant" else api
    target.upsert(edited)
    assert target.search(edited.content, mode=VECTOR)[0].score == pytest.approx(1, abs=1e-5)
