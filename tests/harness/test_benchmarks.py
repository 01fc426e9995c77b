"""The benchmarks' arithmetic, which the published figures rest on."""

import random
from argparse import Namespace

import numpy as np
import pytest

from benchmarks import derived
from benchmarks.arena import Arena, in_turns
from benchmarks.corpus import FILTERS, LIMIT, Corpus, ExactSearch, Rows, make_ids, unit
from benchmarks.figures import RATE, Figure
from benchmarks.servers import memoryd_server
from benchmarks.soak import neighbours
from benchmarks.soak.heavy import LOADS
from benchmarks.targets import verdicts
from benchmarks.work.searching import vector_series


def rows(count, seed):
    vectors = np.random.default_rng(seed).standard_normal((count, 16), np.float32)
    texts = [f"text {seed} {number}" for number in range(count)]
    return Rows(make_ids(random.Random(seed), count), texts, unit(vectors))


MEMORIES, QUERIES = rows(2000, 1), rows(20, 2)


def ranked(query, start):
    """LIMIT memories from that rank on, whatever the filter."""
    places = np.argsort(-MEMORIES.vectors @ query.vector)[start : start + LIMIT]
    return [(MEMORIES.ids[place], MEMORIES.texts[place]) for place in places]


def test_recall_is_the_share_of_the_nearest_that_were_found():
    queries = QUERIES.queries()
    exact = ExactSearch(MEMORIES, queries)
    assert exact.recall([ranked(query, 0) for query in queries]) == 1
    assert exact.recall([ranked(query, 3) for query in queries]) == 0.7
    assert exact.recall([ranked(query, 0)[:1] * LIMIT for query in queries]) == 0.1


def test_a_system_that_ignores_the_filter_gets_no_figure():
    queries = QUERIES.filtered_queries("10%")
    with pytest.raises(ValueError, match="filter"):
        ExactSearch(MEMORIES, queries).recall([ranked(query, 0) for query in queries])


@pytest.mark.parametrize("share", FILTERS)
def test_a_filter_keeps_the_share_that_names_it(share):
    labels = rows(20_000, 3).labels
    wheres = [query.where for query in QUERIES.filtered_queries(share)]
    kept = np.mean([each[label] in values for label, values in wheres for each in labels])
    assert kept == pytest.approx(float(share[:-1]) / 100, rel=0.2)


def test_blends_are_new_memories():
    large = derived.enlarged(Corpus(MEMORIES, QUERIES, QUERIES), 5000).memories
    assert len(set(large.ids)) == 5000


def test_a_target_is_held_against_the_fastest_setting_that_has_the_recall():
    def judged(recall):
        (verdict,) = verdicts(
            [
                Figure("vector search", "memoryd", 1, "ms", recall=recall),
                Figure("vector search", "chroma", 2, "ms", recall=0.9),
                Figure("vector search", "chroma", 4, "ms", recall=0.99, setting="ef_search=200"),
            ]
        )
        return verdict.measured, verdict.met

    assert judged(1) == (4, True)
    assert judged(0.98) == (4, False)


def test_import_is_held_against_the_fastest_peer():
    rates = {"memoryd": 20_000, "chroma": 2000, "lancedb": 10_000}
    (verdict,) = verdicts([Figure("import", name, rate, RATE) for name, rate in rates.items()])
    assert (verdict.measured, verdict.met) == (2, False)


def test_each_way_into_memoryd_can_be_measured(tmp_path):
    corpus = Corpus(MEMORIES, QUERIES, QUERIES[:1])
    labels = "memoryd --embedder=none", "memoryd-calls --embedder=none", "memoryd-engine"
    with Arena(Namespace(folder=tmp_path), {}) as arena:
        contestants = [arena.open(label, corpus) for label in labels]
        for each in contestants:
            each.import_corpus("import")
        figures = in_turns(vector_series("search", contestants, share="50%"))
    assert [(each.calls, each.recall) for each in figures] == [(len(QUERIES), 1)] * 3


def test_the_soak_judges_a_quiet_tenant_beside_each_heavy_call(tmp_path):
    options = Namespace(folder=tmp_path, flags=[], loads=LOADS, scale=0.005, seconds=0.4)
    with Arena(options, {}) as arena:
        server = arena.enter_context(memoryd_server(arena.folder(), "--embedder=none"))
        figures = list(neighbours.measure(arena, server, Corpus(MEMORIES, QUERIES, QUERIES)))
    judged = {verdict.work for verdict in verdicts(figures)}
    kinds = "p99 quiet search", "p99 quiet get", "longest quiet write"
    assert judged == {f"{kind}, {load}" for kind in kinds for load in LOADS}
