"""Edges, traversal, automatic links, and edges in search."""

import math
from itertools import pairwise

import pytest

from memoryd.v1 import graph_service_pb2 as graph
from memoryd.v1.memory_pb2 import Edge, Filter
from memoryd_conformance.api import (
    KEYWORD,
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
    towards,
    unlink,
    where,
)


def test_there_is_one_edge_for_each_pair_and_relation(api):
    api.upsert(*map(memory, "cba"))
    api.link(edge("b", "a"), edge("a", "c", "part_of", 0), Edge(from_id="a", to_id="b"))
    assert api.link(edge("a", "c", weight=0.1), edge("b", "a", weight=0.3)).revision == 3
    among_two = [edge("a", "b"), edge("b", "a", weight=0.3)]
    to_c = edge("a", "c", "part_of", 0), edge("a", "c", weight=0.1)
    assert api.edges() == [to_c[0], among_two[0], to_c[1], among_two[1]]
    assert api.edges("b", "unknown", "a", "b") == among_two
    assert api.edges("a") == api.edges(everything=False) == []

    api.unlink(Edge(from_id="a", to_id="c"), edge("b", "a"), edge("c", "a"), edge("a", "unknown"))
    assert api.edges() == [to_c[0], among_two[0]]
    assert {each.version for each in api.list()} == {1}


def test_a_commit_links_and_unlinks_in_order(api):
    api.upsert(memory("a"))
    response = api.commit(
        put(memory("b")),
        link("b", "a", "kept"),
        link("b", "a", "undone"),
        unlink("b", "a", "undone"),
        put(memory("c")),
        link("a", "c", expected_revision=1),
        delete("c"),
    )
    assert response.ids == list("bbbbcac")
    assert api.edges() == [edge("b", "a", "kept")]
    api.upsert(memory("a", "replaced"))
    assert api.edges() == [edge("b", "a", "kept")]


def test_a_repeated_link_or_unlink_applies_nothing_twice(api):
    api.upsert(*map(memory, "ab"))
    linked = api.link(edge("a", "b"), request_id="l")
    unlinked = api.unlink(edge("a", "b"), request_id="u")
    assert (api.link(edge("a", "b"), request_id="l"), api.edges()) == (linked, [])
    api.link(edge("a", "b"))
    assert api.unlink(edge("a", "b"), request_id="u") == unlinked
    assert api.edges() == [edge("a", "b")]
    with refused("REQUEST_ID_REUSED"):
        api.unlink(edge("a", "b"), request_id="l")


BAD_EDGES = {
    "to nothing": (edge("a", "unknown"), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "from nothing": (edge("unknown", "a"), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "to another space": (edge("a", "aside"), "MEMORY_NOT_FOUND", "NOT_FOUND"),
    "to itself": (edge("a", "a"), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "too heavy": (edge("b", "a", weight=1.5), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "NaN": (edge("b", "a", weight=math.nan), "INVALID_FIELD", "INVALID_ARGUMENT"),
    "long relation": (edge("b", "a", "r" * 5000), "LIMIT_EXCEEDED", "INVALID_ARGUMENT"),
}


@pytest.mark.parametrize("case", BAD_EDGES)
def test_a_bad_edge_fails_its_whole_call(api, case):
    bad, reason, code = BAD_EDGES[case]
    api.upsert(*map(memory, "ab"))
    api.upsert(memory("aside"), space="side")
    with api.unchanged(), refused(reason, "[1]", code=code):
        api.link(edge("a", "b"), bad)


@pytest.mark.parametrize("ending", ["delete", "purge", "expiry"])
def test_no_traversal_reaches_a_memory_that_is_gone(api, ending):
    api.upsert(*map(memory, "abc"))
    api.link(edge("a", "b"), edge("b", "c"), edge("c", "b"))
    if ending == "delete":
        api.delete("b")
    elif ending == "purge":
        api.purge(where("id", eq="b"))
    else:
        api.commit(patch("b", expire_time=at(1)))
    for _ in ("while it is gone", "once its id is used again"):
        assert [ids(api.traverse(id, depth=3)) for id in "ac"] == [["a"], ["c"]]
        assert api.edges() == api.edges(*"abc") == []
        api.upsert(memory("b"))


@pytest.fixture
def web(api):
    api.upsert(*(memory(id, tags=[id]) for id in ("z", "y", "x", "m", "k", "j", "far", "root")))
    api.link(
        edge("root", "x", "b", 0.5),
        edge("root", "y", "a", 0.5),
        edge("m", "root", "b", 0.5),
        edge("root", "z", "c", 0.9),
        edge("x", "j", "a", 1),
        edge("x", "k", "a", 1),
        edge("z", "k", "c", 0.1),
        edge("j", "far", "a"),
    )
    return api


def test_a_walk_goes_by_depth_then_parent_weight_relation_and_id(web):
    nodes = web.traverse("root", depth=9)
    assert [(node.memory.id, node.depth) for node in nodes] == [
        ("root", 0),
        *((id, 1) for id in "zymx"),
        *((id, 2) for id in "kj"),
        ("far", 3),
    ]
    assert not nodes[0].HasField("via")
    assert (nodes[3].via, nodes[5].via) == (edge("m", "root", "b", 0.5), edge("z", "k", "c", 0.1))
    assert [node.memory for node in nodes] == web.get(*ids(nodes))
    assert web.traverse("root") == nodes[:5]
    assert ids(web.traverse("z", "unknown", "j", "z")) == ["z", "j", "root", "k", "far", "x"]


def test_a_walk_keeps_to_its_direction_relations_and_filter(web):
    def walk(**fields):
        return " ".join(ids(web.traverse("root", depth=9, **fields)))

    assert walk(direction=graph.DIRECTION_OUT) == "root z y x k j far"
    assert walk(direction=graph.DIRECTION_IN) == "root m"
    assert walk(relations=["b", "c"]) == "root z m x k"
    assert walk(filter=Filter(none_of=[where("tags", eq="x")])) == "root z y m k"
    assert walk(filter=where("tags", eq="x")) == ""
    web.commit(forget("x"))
    assert walk() == "root z y m x k j far"


def test_a_walk_says_when_its_limit_cut_it_short(web):
    whole = ids(web.traverse("root", depth=9))
    for limit in (1, 3, 5, 7, 8, 9):
        pages = web.traverse_pages("root", depth=9, limit=limit)
        assert [node.memory.id for page in pages for node in page.nodes] == whole[:limit]
        assert pages[-1].truncated == (limit < 8)


@pytest.mark.parametrize("fields", [{"depth": -1}, {"limit": -1}, {"direction": 7}], ids=str)
def test_a_bad_walk_is_refused(web, fields):
    with refused("INVALID_FIELD", *fields):
        web.traverse("root", **fields)


def test_no_listing_of_edges_stops_at_a_hidden_cap(api):
    names = [f"{n:04}" + "x" * 800 for n in range(3000)]
    api.upsert(*(memory(name, "", None, {}) for name in names))
    chain = [edge(*pair) for pair in pairwise(names)]
    star = [edge(names[0], name, "star") for name in names[1:]]
    api.link(*star, *chain)
    assert api.edges() == api.edges(*names) == [chain[0], *star, *chain[1:]]
    assert ids(api.traverse(names[0], limit=5000)) == names
    assert len(api.traverse(names[0])) == 100


def test_a_new_memory_is_linked_to_the_five_nearest_in_its_scope(api):
    api.upsert(
        *(
            memory(f"at{angle}", vector=towards(angle), scope="/s")
            for angle in (2, 4, 6, 8, 10, 12, 80)
        ),
        *(memory(scope, scope=scope) for scope in ("/", "/s/below")),
    )
    response = api.upsert(
        memory("new", scope="/s"),
        memory("lone", vector=towards(180), scope="/s"),
        memory("at80", "updated", towards(3), scope="/s"),
        link_similarity=0.85,
    )
    found = sorted(api.edges(), key=lambda each: -each.weight)
    assert [(e.from_id, e.relation, e.to_id) for e in found] == [
        ("new", "related_to", f"at{angle}") for angle in (2, 4, 6, 8, 10)
    ]
    weights = [math.cos(math.radians(angle)) for angle in (2, 4, 6, 8, 10)]
    assert [each.weight for each in found] == pytest.approx(weights, abs=1e-5)
    assert response.revision == api.revision() == 2


def test_memories_of_one_commit_are_linked_to_each_other(api):
    api.commit(put(memory("a")), put(memory("b", vector=towards(5))), link_similarity=0.85)
    assert [{each.from_id, each.to_id} for each in api.edges()] == [{"a", "b"}]


def twins(api, *names, **fields):
    """The one good match for "outage", some equally poor ones, and others in between."""
    api.upsert(
        memory("match", "the outage", towards(0)),
        *(memory(f"filler{n}", "filler", towards(60 + n / 10)) for n in range(100)),
        *(memory(name, "other", towards(75), **fields) for name in names),
    )


def test_hybrid_search_lifts_what_is_linked_to_a_match_by_relation_and_weight(api):
    twins(api, "unlinked", "light", "contradicts", "part_of", "related_to", "caused_by", "updates")
    plain = api.search(vector=[1, 0], limit=200), api.search("outage other", mode=KEYWORD)
    strongest_first = ["updates", "caused_by", "related_to", "part_of", "contradicts"]
    api.link(*(edge(name, "match", name) for name in strongest_first))
    api.link(edge("light", "match", weight=0.1))

    hits = api.search("outage", vector=[1, 0], limit=200, explain=True)
    order = [id for id in ids(hits) if not id.startswith("filler")]
    assert order == ["match", *strongest_first, "light", "unlinked"]
    assert [sum(hit.shares.values()) for hit in hits] == pytest.approx(
        [h.score for h in hits], abs=1e-4
    )
    assert "updates" in ids(api.search("outage", vector=[1, 0], limit=5))
    assert (api.search(vector=[1, 0], limit=200), api.search("outage other", mode=KEYWORD)) == plain


def test_an_edge_brings_in_nothing_that_the_search_excludes(api):
    twins(api, "filtered", "forgotten", "expired", "allowed")
    api.link(
        *(edge(id, "match", "updates") for id in ("filtered", "forgotten", "expired", "allowed"))
    )
    api.commit(forget("forgotten"), patch("expired", expire_time=at(1)))
    search = {"vector": [1, 0], "filter": Filter(none_of=[where("id", eq="filtered")]), "limit": 5}
    found = [id for id in ids(api.search("outage", **search)) if not id.startswith("filler")]
    assert found == ["match", "allowed"]
    assert ids(api.search("outage", min_similarity=0.9, **search)) == ["match"]
