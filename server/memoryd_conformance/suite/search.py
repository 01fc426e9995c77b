"""Search and SearchMany."""

import numpy as np
import pytest

from memoryd.v1 import error_pb2
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter, Vector
from memoryd_conformance.api import HYBRID, KEYWORD, VECTOR, ids, memory, refused, text, where


def near(count, **fields):
    return [memory(f"near{i}", f"error report {i}", [1, i / 5000], **fields) for i in range(count)]


def test_text_finds_by_meaning(api):
    api.upsert(text("pet", "My puppy chewed the sofa"), text("tax", "The invoice is due Friday"))
    (page,) = api.search_pages("dog")
    assert (page.mode, page.hits[0].memory.id) == (HYBRID, "pet")
    assert page.hits[0].similarity == api.search("dog", mode=VECTOR)[0].score


def test_a_long_text_scores_as_its_best_window(api):
    filler = "The committee reviewed the quarterly budget and approved the minutes. " * 150
    api.upsert(text("long", filler + "Penguins swim in Antarctic waters. " * 40), text("x", filler))
    hits = api.search("birds near the south pole", mode=VECTOR)
    assert ids(hits) == ["long", "x"]
    assert hits[0].score > hits[1].score + 0.2


def test_the_best_vector_of_a_memory_scores_and_it_is_returned_once(api):
    windows = [Vector(values=[1, i / 100]) for i in range(40)]
    api.upsert(memory("many", vector=[0, 1], extra_vectors=windows), memory("one", vector=[3, 4]))
    hits = api.search(vector=[1, 0], limit=2)
    assert [(hit.memory.id, hit.score) for hit in hits] == [("many", 1), ("one", 0.6)]


def test_a_zero_or_missing_vector_is_found_only_by_keyword(api):
    api.upsert(memory("zero", "word", [0, 0]), text("none", "word"), memory("far", "x", [-1, 0]))
    assert ids(api.search(vector=[1, 0])) == ["far"]
    hits = api.search("word", vector=[1, 0])
    assert [(hit.memory.id, hit.HasField("similarity")) for hit in hits] == [
        ("zero", False),
        ("none", False),
        ("far", True),
    ]


def test_with_own_vectors_text_alone_searches_by_keyword(api):
    api.upsert(memory("a", "dog"), memory("b", "puppy"))
    (page,) = api.search_pages("dog")
    assert (page.mode, ids(page.hits)) == (KEYWORD, ["a"])
    with refused("EMBEDDER_UNUSABLE", "send a vector", code="FAILED_PRECONDITION"):
        api.search("dog", mode=VECTOR)


def test_a_filter_holds_whichever_arm_found_the_match(api):
    api.upsert(
        memory("by-vector", "other", [1, 0]),
        memory("by-word", "needle", [-1, 0]),
        memory("allowed", "hay", [0, 1], tags=["t"]),
    )
    assert ids(api.search("needle", vector=[1, 0], filter=where("tags", eq="t"))) == ["allowed"]


def test_a_filter_applies_before_ranking(api):
    api.upsert(*near(500), *(memory(f"far{i}", "x", [-1, i], tags=["t"]) for i in range(5)))
    for query in ("", "error"):
        hits = api.search(query, vector=[1, 0], filter=where("tags", eq="t"), limit=5)
        assert sorted(ids(hits)) == [f"far{i}" for i in range(5)]


def test_an_identifier_beats_many_near_vectors(api):
    api.upsert(*near(200), memory("code", "The pump stopped with E4417 overnight", [-1, 0.2]))
    assert "code" in ids(api.search("E4417", vector=[1, 0], limit=5))


def test_min_similarity_leaves_out_the_rest(api):
    api.upsert(memory("a", "x", [1, 0]), memory("b", "word", [0, 1]), memory("c", "x", [0.3, 0.7]))
    assert ids(api.search(vector=[1, 0], min_similarity=0.5)) == ["a"]
    assert ids(api.search("word", vector=[1, 0], min_similarity=0.5)) == ["a"]
    assert ids(api.search(vector=[0.3, 0.7], min_similarity=1)) == ["c"]


TEXTS = {
    "北京": "我明天去北京开会",
    "猫": "他的猫很可爱",
    "東京タワー": "昨日東京タワーに行きました",
    "กรุงเทพ": "ฉันจะไปกรุงเทพพรุ่งนี้",
    "서울": "내일 서울에서 회의",
    "किताब": "मुझे यह किताब पसंद है",
    "cafe zurich": "Un CAFÉ à Zürich",
    "STRASSE": "Die Straße",
    "ｐｙｔｈｏｎ": "用Python写",
    "running shoe": "She runs in new shoes.",
    "ZX-41": "Order (ZX-41), shipped",
    "isn't": "It isn’t here",
    "a/b": "An a/b test",
    "C++": "Written in C++.",
    '"': 'He said "hello"',
    "NOT": "NOT good",
    "*": "SELECT * FROM users",
    "the who": "Tickets for The Who",
    "🎉": "Party🎉",
}


def test_keywords_find_any_script_and_are_never_syntax(api):
    decoys = [
        memory(f"decoy{i}", d) for i, d in enumerate(["41 ZX units", "京北 vitamin C", "the end"])
    ]
    api.upsert(*decoys, *(memory(query, content) for query, content in TEXTS.items()))
    assert [ids(api.search(query, mode=KEYWORD, limit=1)) for query in TEXTS] == [
        [q] for q in TEXTS
    ]


def test_other_scopes_do_not_change_keyword_scores(api):
    mine = Filter(scopes=["/me"])
    api.upsert(*(memory(c, c, scope="/me") for c in ("apple pie", "cherry", "pie crust recipe")))
    before = api.search("apple cherry pie", mode=KEYWORD, filter=mine)
    api.upsert(*(memory(str(i), "apple apple tart and cream", scope="/you") for i in range(30)))
    assert api.search("apple cherry pie", mode=KEYWORD, filter=mine) == before


def test_vector_search_finds_the_true_neighbours_through_updates_and_deletes(api):
    rng = np.random.default_rng(1)
    live = {}
    for _ in range(4):
        changed = {
            str(i): rng.normal(size=16).tolist() for i in rng.choice(400, 200, replace=False)
        }
        api.upsert(*(memory(id, vector=vector) for id, vector in changed.items()))
        live |= changed
        gone = rng.choice(sorted(live), 40, replace=False).tolist()
        api.delete(*gone)
        live = {id: vector for id, vector in live.items() if id not in gone}
        query = rng.normal(size=16)
        exact = sorted(live, key=lambda id: -query @ live[id] / np.linalg.norm(live[id]))
        assert ids(api.search(vector=query.tolist())) == exact[:10]


BAD_SEARCHES = {
    "nothing": ({"query": " "}, "INVALID_FIELD", "query"),
    "size": ({"vector": [1, 2, 3]}, "VECTOR_SIZE_MISMATCH", "3 numbers"),
    "nan": ({"vector": [float("nan"), 0]}, "INVALID_FIELD", "NaN"),
    "zeros": ({"vector": [0, 0]}, "INVALID_FIELD", "zeros"),
    "negative": ({"query": "x", "limit": -1}, "INVALID_FIELD", "limit"),
    "too many": ({"query": "x", "limit": 10_001}, "LIMIT_EXCEEDED", "10,000"),
    "mode": ({"query": "x", "mode": 9}, "INVALID_FIELD", "mode"),
    "no words": ({"vector": [1, 0], "mode": KEYWORD}, "INVALID_FIELD", "query"),
    "minimum": ({"query": "x", "mode": KEYWORD, "min_similarity": 0}, "INVALID_FIELD", "min_sim"),
}


@pytest.mark.parametrize("case", BAD_SEARCHES)
def test_a_bad_search_is_refused(api, case):
    fields, reason, words = BAD_SEARCHES[case]
    api.upsert(memory("a"))
    with refused(reason, words):
        api.search(**fields)


def test_search_many_answers_in_order_and_outlives_a_bad_search(api):
    api.upsert(*(memory(str(i), "big " + "x" * 1_000_000) for i in range(5)), memory("s", "small"))
    searches = [pb.SearchRequest(query=query) for query in ("big", "", "small", "absent")]
    requests = (pb.SearchManyRequest(search=search) for search in searches)
    answers = list(api.memories.SearchMany(requests, **api.options))
    assert [(a.index, a.more, len(a.page.hits)) for a in answers] == [
        (0, True, 4),
        (0, False, 1),
        (1, False, 0),
        (2, False, 1),
        (3, False, 0),
    ]
    assert answers[2].rejection.reason == error_pb2.ERROR_REASON_INVALID_FIELD
    assert answers[4].WhichOneof("result") == "page"
