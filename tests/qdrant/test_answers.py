"""The Qdrant index against the embedded one, where Qdrant's own arithmetic would differ."""

import math
import random
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from memoryd_conformance.api import at
from memoryd_server.analysis import query, words
from memoryd_server.analysis.query import EVERYTHING, Range, Terms
from memoryd_server.indexes.embedded import EmbeddedIndex
from memoryd_server.indexes.qdrant import generations
from memoryd_server.indexes.qdrant.backend import Between, Filter
from memoryd_server.indexes.qdrant.index import QdrantIndex
from memoryd_server.model import times
from memoryd_server.settings import Settings
from support.indexing import FIRST_KEY, arrivals, record, space, step


@pytest.fixture
def embedded(tmp_path):
    return EmbeddedIndex(Settings(tmp_path), "")


def hashes(text):
    return words.of_texts([text])[0]


@contextmanager
def selected(index, test=EVERYTHING, revision=1):
    with index.select(space(revision), test) as selection:
        yield selection


def test_ranges_tell_neighbouring_floats_apart(index, embedded):
    chance = random.Random(1)
    edges = [0.0, -0.0, 5e-324, 1.0, -1.0, sys.float_info.max, -sys.float_info.max]
    edges += [chance.uniform(-1, 1) * 10 ** chance.randint(-30, 30) for _ in range(12)]
    values = [v for e in edges for v in (math.nextafter(e, 0), e)]
    records = [record(i, metadata={"n": [v, 7], "m": 1.0}) for i, v in enumerate(values)]
    for each in (index, embedded):
        step(each, 1, records)
    tests = [Range("metadata.n", *ends) for e in edges for ends in ((e, e), (e,), (-math.inf, e))]
    for test in (*tests, Range("metadata.n", math.inf), Range("metadata.n", 2, 1), Range("other")):
        assert arrivals(index, 1, test) == arrivals(embedded, 1, test), test


def test_the_deepest_filter_is_answered(index):
    step(index, 1, [record(0, metadata={"n": 1}), record(1, metadata={"n": 2})])
    test = Range("metadata.n", 1, 1)
    for _ in range(16):
        refused = query.any_of(test, Terms(("absent",)))
        test = query.all_of(Terms(("content",)), query.negate(refused))
    assert arrivals(index, 1, test) == [0]


def test_newest_stops_at_the_very_nanosecond(index):
    step(index, 1, [record(i, create_time=at(1_700_000_000, i)) for i in range(60)])
    with selected(index) as selection:
        for last in (0, 1, 30, 59):
            keys, _ = selection.newest(2, 1_700_000_000 * times.SECOND + last)
            assert sorted(keys - FIRST_KEY) == list(range(max(last - 1, 0), last + 1))


@pytest.mark.parametrize("longest", [3, 40, 400])
def test_keywords_rank_as_on_the_embedded_index(index, embedded, longest):
    chance = random.Random(longest)
    vocabulary, weights = [f"w{i}" for i in range(40)], [1 / (i + 1) for i in range(40)]
    texts = [chance.choices(vocabulary, weights, k=chance.randint(1, longest)) for _ in range(200)]
    records = [record(i, " ".join(text), kind=str(i % 3)) for i, text in enumerate(texts)]
    corpus = query.negate(Terms(("kind=s:0",)))

    def answers(each):
        step(each, 1, records)
        with selected(each, corpus) as selection:
            for text in ("w0", "w1 w30", "w2 w5 w9 absent", ""):
                statistics = selection.statistics(corpus, hashes(text))
                best = selection.matching(statistics, 5).tolist()
                yield statistics.weights.tolist(), statistics.mean_length, best

    assert list(answers(index)) == list(answers(embedded))


def test_of_equals_the_first_to_arrive_wins(index):
    step(index, 1, [record(i) for i in range(150)])
    with selected(index) as selection:
        statistics = selection.statistics(EVERYTHING, hashes("text"))
        by_words = selection.matching(statistics, 3)
        by_vector = selection.nearest(np.array([1, 0], np.float32), 3)
    assert list(by_words - FIRST_KEY) == list(by_vector - FIRST_KEY) == [0, 1, 2]


def test_statistics_follow_writes_and_expiry(index):
    def mean_length(revision, now):
        unexpired = query.Not(Range("expire_time@time", high=now * times.SECOND))
        with selected(index, revision=revision) as selection:
            return selection.statistics(unexpired, hashes("one")).mean_length

    step(index, 1, [record(0, "one two"), record(1, "one two three four", expire_time=at(10))])
    assert [mean_length(1, now) for now in (8, 9, 10)] == [3, 3, 2]
    step(index, 2, [record(2, "one " * 9)])
    assert mean_length(2, 9) == 5


def test_a_collection_that_another_analysis_filled_is_built_again(index, identity, monkeypatch):
    step(index, 1, [record(0), record(1)])
    monkeypatch.setattr(generations, "ANALYSIS", "other rules")
    upgraded = QdrantIndex(index.backend, identity)
    assert upgraded.position(space(1)) is None
    step(upgraded, 1, [record(1)])
    assert upgraded.spaces() == [1]
    assert arrivals(upgraded, 1) == [1]
    assert index.backend.count(2, [Filter([Between("as_of", low=0)])]) == [1]
