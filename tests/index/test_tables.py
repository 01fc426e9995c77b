"""The embedded index against plain answers, through random changes, compactions and restarts."""

import random
from contextlib import closing

import numpy as np
import pytest

from memoryd_conformance.api import at
from memoryd_server.analysis import traits, words
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.query import EVERYTHING, And, Elapsed, Not, Range, Terms
from memoryd_server.indexes.embedded import EmbeddedIndex, masks, scan, shelf, table, vectors
from memoryd_server.model import times
from memoryd_server.model.vectors import unit
from memoryd_server.ranking import bm25
from memoryd_server.ranking.signals import measure
from memoryd_server.settings import Settings
from support.indexing import FIRST_KEY, arrivals, record, space, step
from support.waiting import eventually

NUMBERS = 6
WORDS = [f"w{number}" for number in range(12)]


def table_of(index):
    return index._loaded[1].shelf.table


def unexpired(seconds):
    return Not(Elapsed(masks.EXPIRY, high=seconds * times.SECOND))


def drawn(chance, arrival, longest):
    windows = [[chance.gauss(0, 1) for _ in range(NUMBERS)] for _ in range(chance.randrange(3))]
    made = record(
        arrival,
        " ".join(chance.choices(WORDS, k=chance.choice([1, 2, 3, 4, 6, longest]))),
        vector=windows[0] if windows else None,
        metadata={"n": chance.randrange(100)},
        kind=chance.choice("ab"),
        expire_time=at(chance.randrange(1, 60)) if chance.random() < 0.2 else None,
    )
    for window in windows[1:]:
        made.memory.extra_vectors.add(values=window)
    return made


def check(index, revision, model, chance, now):
    records = [model[arrival] for arrival in sorted(model)]
    low = chance.randrange(100)
    tests = [
        (EVERYTHING, lambda m: True),
        (Terms(("kind=s:a",)), lambda m: m.kind == "a"),
        (
            And((Terms(("kind=s:a", "kind=s:a")), Not(Range("importance", 0.5)))),
            lambda m: m.kind == "a" and m.importance < 0.5,
        ),
        (Range("importance", 0.5), lambda m: m.importance >= 0.5),
        (Range("metadata.n", low), lambda m: int(m.metadata_json[5:-1]) >= low),
    ]
    for test, passes in tests:
        test = And((test, unexpired(now)))
        kept = [
            r for r in records if passes(r.memory) and not 0 < r.memory.expire_time.seconds <= now
        ]
        assert arrivals(index, revision, test) == [r.key - FIRST_KEY for r in kept]
        plain, rows = Documents(kept), np.arange(len(kept))
        chosen = chance.sample(WORDS, 3)
        asked = words.of_texts([" ".join(chosen)])[0]
        vector = unit(np.array([[chance.gauss(0, 1) for _ in range(NUMBERS)]]))
        similarity = plain.similarity(rows, vector)[:, 0]
        with index.select(space(revision), test) as selection:
            statistics = selection.statistics(test, asked)
            texts = [set(r.memory.content.split()) for r in kept]
            assert statistics.holders.tolist() == [sum(w in t for t in texts) for w in chosen]
            mean = plain["length"].sum() / plain["passages"].sum() if kept else 1
            assert statistics.mean_length == pytest.approx(mean)
            counts = measure(plain, rows, vector, statistics)["word_counts"]
            assert set(selection.matching(statistics, 999)) == set(plain["key"][counts.any(axis=1)])
            lengths = bm25.passage_length(plain["length"], plain["passages"])
            scores = dict(zip(plain["key"], bm25.score(counts, lengths, statistics), strict=True))
            assert [scores[key] for key in selection.matching(statistics, 3)] == pytest.approx(
                sorted(filter(None, scores.values()), reverse=True)[:3]
            )
            signals = selection.signals(plain["key"], vector, statistics)
            np.testing.assert_array_equal(signals["word_counts"], counts)
            np.testing.assert_array_equal(signals["similarity"][:, 0], similarity)
            np.testing.assert_array_equal(signals["traits"], plain["traits"])
            if not np.isnan(similarity).all():
                assert selection.nearest(vector[0], 3)[0] == plain["key"][np.nanargmax(similarity)]


@pytest.mark.parametrize("seed", range(3))
def test_answers_follow_every_kind_of_change(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(table, "_BLOCK_ROWS", 100)
    monkeypatch.setattr(masks, "_LONG_PIECE", 4)
    monkeypatch.setattr(masks, "_FEW_SHARE", 2 * (seed % 2))
    monkeypatch.setattr(vectors, "_LARGEST_IN_RAM", 2000)
    monkeypatch.setattr(scan, "_EXACT_NUMBERS", 1000)
    monkeypatch.setattr(scan, "_PICKED_NUMBERS", 100)
    monkeypatch.setattr(shelf, "_GATHERING_SECONDS", 0)
    chance, model, revision = random.Random(seed), {}, 0
    for _ in range(4):
        with closing(EmbeddedIndex(Settings(tmp_path), "store")) as index:
            assert index.position(space(revision)) == (revision or None)
            for _ in range(15):
                revision += 1
                written, removed = [], []
                for arrival in sorted(chance.sample(range(700), chance.choice([1, 5, 150]))):
                    if arrival in model and (dice := chance.random()) < 0.6:
                        if dice < 0.3:
                            removed.append(model.pop(arrival).key - FIRST_KEY)
                            continue
                        model[arrival].memory.importance = chance.random()
                    else:
                        model[arrival] = drawn(chance, arrival, longest=400 if seed else 5)
                    written.append(model[arrival])
                step(index, revision, written, removed)
                check(index, revision, model, chance, now=revision + chance.randint(-2, 2))


def test_a_change_to_numbers_alone_adds_no_rows(tmp_path):
    with closing(EmbeddedIndex(Settings(tmp_path), "store")) as index:
        step(index, 1, [record(i) for i in range(200)])
        first = table_of(index)
        step(index, 2, [record(i, importance=i / 200, revision=2) for i in range(200)])
        assert arrivals(index, 2, Range("importance", 0.99)) == [198, 199]
        assert table_of(index) is first
        assert (len(first), len(first.vectors)) == (200, 200)


def test_codes_are_trained_again_once_new_topics_are_many(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_EXACT_NUMBERS", 10_000)
    rng = np.random.default_rng(0)

    def topic(first, centre):
        rows = centre + 0.3 * rng.normal(size=(1000, 16))
        return [record(first + i, vector=row.tolist()) for i, row in enumerate(rows)]

    with closing(EmbeddedIndex(Settings(tmp_path), "store")) as index:
        for revision in (1, 2):
            step(index, revision, topic(1000 * revision, 1))
        first = table_of(index)
        assert not first.worn
        for revision in (3, 4):
            step(index, revision, topic(1000 * revision, -1))
        eventually(lambda: table_of(index) is not first)
        assert not table_of(index).worn
        assert len(arrivals(index, 4)) == 4000


def test_a_long_text_names_the_period_that_it_would_if_read_whole(monkeypatch):
    chance = random.Random(0)
    phrases = "in May|dismay 5|3rd of March, 2021|last week|a couple of weekends ago|2024-02-30"
    phrases += "|may|days|on Friday|Tomorrow|since 1999|é|İİİ|3/5/2024|during Sept. 22nd of 2020"
    pieces, weights = [*phrases.split("|"), "plain", "x" * 60], [1] * 15 + [150, 10]
    texts = [chance.choice(" \n-").join(chance.choices(pieces, weights, k=70)) for _ in range(500)]
    records = [record(i, text, create_time=at(1_700_000_000)) for i, text in enumerate(texts)]
    near_cues = Documents(records)["traits"]
    monkeypatch.setattr(traits, "_READ_WHOLE", 10**9)
    np.testing.assert_array_equal(near_cues, Documents(records)["traits"])
    assert 0 < near_cues[:, traits.DATED].sum() < len(records)
