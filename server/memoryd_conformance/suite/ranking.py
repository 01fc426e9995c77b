"""How hybrid search ranks, and the request options that change it."""

import math
from datetime import UTC, datetime

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import KEYWORD, VECTOR, at, ids, memory, refused, text, where

_DAY = 86_400
_CONTEXT = ("meaning_near", "meaning_wide", "words_near", "words_wide")
_HOLIDAY = "where did you go on holiday"


def _on(year, month, day):
    return at(datetime(year, month, day, 12, tzinfo=UTC).timestamp())


def _thread(name, *contents, **fields):
    """Ten seconds apart, with the ids NAME0, NAME1 and so on."""
    return [
        memory(f"{name}{i}", content, [0, 1], thread=name, create_time=at(10 * i + 1), **fields)
        for i, content in enumerate(contents)
    ]


def _hits(api, query, **fields):
    """By id, best first."""
    hits = api.search(query, vector=[1, 0], explain=True, **fields)
    return {hit.memory.id: hit for hit in hits}


def _scores(api, query, **fields):
    return {id: hit.score for id, hit in _hits(api, query, **fields).items()}


def test_a_reply_is_found_by_the_words_of_its_question(api):
    api.upsert(
        *(memory(f"other{i}", "Porto, with friends", [1, 2], thread=f"t{i}") for i in range(80)),
        *_thread("trip", "Where did you go on holiday?", "Porto, with friends"),
    )
    hits = _hits(api, _HOLIDAY)
    assert set(list(hits)[:2]) == {"trip0", "trip1"}
    assert hits["trip1"].shares["words_near"] > 0


def test_context_is_measured_in_words_and_not_in_messages(api):
    long = " ".join(f"word{i}" for i in range(100))
    api.upsert(
        *_thread("short", "holiday", "so", "well", "right", "Porto"),
        *_thread("long", "holiday", long, long, long, "Porto"),
    )
    hits = _hits(api, _HOLIDAY, limit=20)
    assert hits["short4"].shares["words_near"] > 0
    assert "words_wide" not in hits["long4"].shares


def test_a_long_silence_ends_the_context(api):
    later = memory("later", "Porto", [0, 1], thread="chat", create_time=at(3 * _DAY))
    api.upsert(*_thread("chat", "holiday", "Porto"), later)
    hits = _hits(api, _HOLIDAY)
    assert hits["chat1"].shares["words_wide"] > 0
    assert "words_wide" not in hits["later"].shares


def test_threads_of_one_name_in_two_scopes_do_not_mix(api):
    asked, reply = _thread("chat", "Where did you go on holiday?", "Porto")
    asked.scope, reply.scope = "/ana", "/ben"
    api.upsert(asked, reply)
    hit = _hits(api, _HOLIDAY, neighbours=3)["chat1"]
    assert not set(hit.shares) & set(_CONTEXT)
    assert not hit.before


def test_another_scope_changes_no_score(api):
    api.upsert(*_thread("a", "holiday plans", "Porto", "go in June", scope="/ana", source="Ana"))
    query, mine = "where did Ana go on holiday", Filter(scopes=["/ana"])
    before = _scores(api, query, filter=mine)
    api.upsert(*_thread("b", *["holiday with Ana"] * 30, scope="/ben", source="Holiday"))
    assert _scores(api, query, filter=mine) == before


def test_a_memory_that_fails_the_filter_gives_no_context(api):
    asked, reply = _thread("chat", "Where did you go on holiday?", "Porto", kind="open")
    asked.kind = "private"
    api.upsert(asked, reply)
    assert _hits(api, _HOLIDAY)["chat1"].shares["words_near"] > 0
    hits = _hits(api, _HOLIDAY, filter=where("kind", eq="open"))
    assert list(hits) == ["chat1"]
    assert not set(hits["chat1"].shares) & set(_CONTEXT)


def test_a_deleted_or_expired_memory_gives_no_context(api):
    chat = _thread("chat", "holiday", "Porto", "holiday")
    chat[2].expire_time.seconds = 100
    api.upsert(*chat)
    api.delete("chat0")
    (hit,) = _hits(api, _HOLIDAY, neighbours=1).values()
    assert not set(hit.shares) & set(_CONTEXT)
    assert [*hit.before, *hit.after] == []


def test_the_source_that_a_query_names_comes_first(api):
    api.upsert(*(memory(name, "I took up rowing", source=name) for name in ("Ana", "Ben")))
    assert list(_hits(api, "which sport did Ben take up?")) == ["Ben", "Ana"]
    assert list(_hits(api, "what is Ana's sport?")) == ["Ana", "Ben"]


@pytest.mark.parametrize(
    ("period", "first"),
    [("in May 2023", "may"), ("on 2023-09-12", "september"), ("last week", "november")],
)
def test_a_date_raises_memories_and_never_filters(api, period, first):
    months = {"march": 3, "may": 5, "september": 9, "november": 11}
    api.upsert(
        *(memory(id, "went hiking", create_time=_on(2023, m, 12)) for id, m in months.items())
    )
    found = list(_hits(api, f"hiking {period}", time=_on(2023, 11, 15)))
    assert (found[0], set(found)) == (first, set(months))


def test_a_memory_that_speaks_of_a_period_matches_it(api):
    written = _on(2023, 6, 25)
    api.upsert(
        memory("undated", "went hiking with friends", create_time=written),
        memory("dated", "went hiking last month", create_time=written),
    )
    assert next(iter(_hits(api, "hiking in May 2023"))) == "dated"
    assert next(iter(_hits(api, "when did we go hiking?"))) == "dated"


@pytest.mark.parametrize("thread", ["", "chat"])
@pytest.mark.parametrize("code", ["E4417", "ZX-41", "8821345", "max_age"])
def test_an_identifier_in_a_long_query_comes_first(api, code, thread):
    similar = "I saw the payment service fail with an error"
    api.upsert(
        *(memory(f"near{i}", similar, [1, i / 500], thread=thread) for i in range(100)),
        memory("exact", f"printer {code}", [-1, 0], thread=thread),
    )
    assert next(iter(_hits(api, f"why did the payment service fail with {code}?"))) == "exact"


@pytest.mark.parametrize("thread", ["", "chat"])
@pytest.mark.parametrize("size", [2, 5])
def test_among_a_few_memories_a_paraphrase_or_a_rare_word_comes_first(api, size, thread):
    notes = {
        "car": "the car needs new brake pads",
        "dentist": "I see my dentist, Dr Okonkwo, at 3 on 14 March",
        "rent": "Our rent went up to 1450 a month",
        "cello": "I started learning the cello in Lisbon",
        "wifi": "The wifi password is under the router",
    }
    api.upsert(*(text(id, note, thread=thread) for id, note in list(notes.items())[:size]))
    firsts = [api.search(query)[0].memory.id for query in ("vehicle repair", "pads", "Okonkwo")]
    assert firsts == ["car", "car", "dentist"]


def test_recency_halves_with_each_half_life(api):
    ages = {"old": 20, "middle": 10, "new": 0}
    api.upsert(*(memory(id, "tea", create_time=at((100 - age) * _DAY)) for id, age in ages.items()))
    assert list(_hits(api, "tea")) == ["old", "middle", "new"]
    half_life = {"seconds": 10 * _DAY}
    hits = _hits(api, "tea", recency_weight=1, recency_half_life=half_life, time=at(100 * _DAY))
    assert list(hits) == ["new", "middle", "old"]
    assert [hit.shares["recency"] for hit in hits.values()] == pytest.approx([10, 5, 2.5])


@pytest.mark.parametrize(
    "search", [{"query": "tea", "vector": [1, 0]}, {"query": "tea"}, {"vector": [1, 0]}]
)
def test_importance_counts_only_when_it_is_given_weight(api, search):
    api.upsert(memory("minor", "tea", importance=0.1), memory("major", "tea", importance=0.9))
    assert ids(api.search(**search)) == ["minor", "major"]
    assert ids(api.search(**search, importance_weight=0.1)) == ["major", "minor"]


@pytest.mark.parametrize("with_vectors", [True, False])
def test_diversity_lets_another_memory_past_the_duplicates(api, with_vectors):
    api.create_space("default", vector_size=2)
    same, other = ([1, 1], [1, -1.01]) if with_vectors else (None, None)
    api.upsert(
        *(memory(f"same{i}", "green tea", same) for i in range(4)),
        memory("other", "iced tea recipe", other),
    )
    search = {"query": "tea", "vector": [1, 0] if with_vectors else None, "limit": 2}
    assert ids(api.search(**search)) == ["same0", "same1"]
    assert ids(api.search(**search, diversity=1)) == ["same0", "other"]


def test_max_characters_leaves_out_what_does_not_fit_and_cuts_nothing(api):
    api.upsert(*(memory(str(n), "é" * n, [1, i]) for i, n in enumerate([6, 9, 4, 2])))
    hits = api.search(vector=[1, 0], max_characters=11)
    assert [hit.memory.content for hit in hits] == ["é" * 6, "é" * 4]
    assert api.search(vector=[1, 0], max_characters=1) == []


def test_neighbours_come_in_the_threads_order_and_within_max_characters(api):
    api.upsert(*reversed(_thread("t", "aa", "bb", "cc", "needle", "dd")), memory("alone", "needle"))
    hits = {hit.memory.id: hit for hit in api.search("needle", mode=KEYWORD, neighbours=2)}
    assert (ids(hits["t3"].before), ids(hits["t3"].after)) == (["t1", "t2"], ["t4"])
    assert [*hits["alone"].before, *hits["alone"].after] == []
    assert not hits["t3"].before[0].vector
    hit, _ = api.search("needle", mode=KEYWORD, neighbours=2, max_characters=16)
    assert (ids(hit.before), ids(hit.after)) == (["t2"], ["t4"])


def test_neighbours_pass_over_memories_that_fail_the_filter(api):
    chat = _thread("t", "first", *["hidden"] * 20, "needle", "hidden")
    chat[0].kind = chat[21].kind = "open"
    api.upsert(*chat)
    (hit,) = api.search("needle", mode=KEYWORD, neighbours=1, filter=where("kind", eq="open"))
    assert (ids(hit.before), ids(hit.after)) == (["t0"], [])


@pytest.mark.parametrize(
    ("reason", "field", "value"),
    [
        *(
            ("INVALID_FIELD", field, value)
            for field in ("recency_weight", "importance_weight", "diversity")
            for value in (-1, 11, math.nan)
        ),
        ("INVALID_FIELD", "recency_half_life", {"seconds": 0}),
        ("INVALID_FIELD", "recency_half_life", {"seconds": -5}),
        ("INVALID_FIELD", "time", {"seconds": 2**60}),
        ("INVALID_FIELD", "max_characters", -1),
        ("INVALID_FIELD", "neighbours", -1),
        ("LIMIT_EXCEEDED", "neighbours", 51),
    ],
)
def test_a_bad_option_is_refused_by_name(api, reason, field, value):
    with refused(reason, field):
        api.search("tea", vector=[1, 0], **{field: value})


def test_diversity_is_refused_with_a_large_limit(api):
    with refused("LIMIT_EXCEEDED", "diversity"):
        api.search("tea", vector=[1, 0], diversity=1, limit=251)


def _varied(api):
    day = _on(2023, 5, 8).seconds
    turns = [
        ("Ben", "Where did you go on holiday?", [3, 1]),
        ("Ana", "I went to Porto last week with my sister", [2, 2]),
        ("Ben", "nice", [0, 1]),
    ]
    api.upsert(
        *(
            memory(f"t{i}", content, vector, source=source, thread="t", create_time=at(day + i))
            for i, (source, content, vector) in enumerate(turns)
        ),
        memory("fact", "Ana's holiday booking is QX-17", [1, 3], create_time=at(1), importance=0.8),
    )
    return "When did Ana go on holiday in May 2023?"


@pytest.mark.parametrize(
    "options",
    [
        {"vector": [1, 0]},
        {"vector": [1, 0], "mode": VECTOR},
        {"vector": [1, 0], "recency_weight": 1, "importance_weight": 0.5, "diversity": 0.5},
        {"mode": KEYWORD, "importance_weight": 0.5, "diversity": 0.5},
    ],
)
def test_shares_sum_to_the_score_and_come_only_when_asked_for(api, options):
    search = {"query": _varied(api), "time": _on(2023, 6, 1), **options}
    plain, explained = api.search(**search), api.search(**search, explain=True)
    scores = [hit.score for hit in plain]
    assert len(scores) > 1
    assert scores == sorted(scores, reverse=True)
    assert [sum(hit.shares.values()) for hit in explained] == pytest.approx(scores)
    assert not any(hit.shares for hit in plain)


def test_vector_mode_scores_by_plain_cosine_and_takes_no_weights(api):
    hits = api.search(_varied(api), vector=[1, 0], mode=VECTOR)
    cosines = [3 / 10**0.5, 0.5**0.5, 1 / 10**0.5, 0]
    assert [hit.score for hit in hits] == pytest.approx(cosines, abs=1e-6)
    with refused("INVALID_FIELD", "mode", "recency_weight"):
        api.search(vector=[1, 0], mode=VECTOR, recency_weight=1)


def test_hybrid_scores_are_the_same_on_every_backend(api):
    # A change to the weights or the signals changes these.
    expected = {"t1": 10.6356, "t0": 9.3417, "t2": 7.0663, "fact": 7.6282}
    assert _scores(api, _varied(api)) == pytest.approx(expected, abs=1e-4)
