import asyncio
import math
from datetime import timedelta
from typing import TypedDict

import pytest

pytest.importorskip("langgraph", reason="LangGraph's adapter is tested by `make test-frameworks`")

from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from memoryd.frameworks.langgraph import MemorydStore


@pytest.fixture
def store(client, embed):
    return MemorydStore(client, index={"dims": 256, "embed": embed, "fields": ["text"]})


def keys(items):
    return [item.key for item in items]


def test_a_compiled_graph_recalls_each_users_own_items_sync_and_async(store):
    class State(TypedDict):
        user: str
        text: str
        recalled: list[str]

    def chat(state):
        namespace = ("users", state["user"])
        recalled = get_store().search(namespace, query=state["text"], limit=1)
        get_store().put(namespace, state["text"], {"text": state["text"]})
        return {"recalled": [item.value["text"] for item in recalled]}

    graph = StateGraph(State).add_node(chat).add_edge(START, "chat").compile(store=store)
    for text in ("I like green tea", "my cat is called Miso"):
        graph.invoke({"user": "ann", "text": text})
    answer = asyncio.run(graph.ainvoke({"user": "ann", "text": "which tea"}))
    assert answer["recalled"] == ["I like green tea"]
    assert graph.invoke({"user": "bob", "text": "which tea"})["recalled"] == []


def test_labels_with_slashes_never_reach_another_namespace(store):
    namespaces = [("a", "b"), ("a/b",), ("a%2Fb",), ("/",), ("a/",)]
    for namespace in namespaces:
        store.put(namespace, "k", {"text": "same", "of": list(namespace)})
    for namespace in namespaces:
        assert store.get(namespace, "k").value["of"] == list(namespace)
        assert [item.namespace for item in store.search(namespace, query="same")] == [namespace]
    assert store.list_namespaces() == sorted(namespaces)


def test_reads_see_the_state_before_the_batch_and_the_last_put_wins(store):
    store.put(("n",), "k", {})
    before = store.get(("n",), "k")
    ops = [PutOp(("n",), "k", None), GetOp(("n",), "k"), PutOp(("n",), "k", {"v": 2})]
    assert store.batch(ops) == [None, before, None]
    after = store.get(("n",), "k")
    assert (before.value, after.value) == ({}, {"v": 2})
    assert after.created_at == before.created_at < after.updated_at


def test_equality_filters_agree_with_langgraphs_own_store(store):
    values = ["x", ["x"], ["x", "y"], ["y", "x"], [], 1, [1.0], None, [None], {"b": 1}, [{"b": 1}]]
    values.append({"b": [1], "c": 2})
    puts = [PutOp(("n",), str(n), {"a": value}) for n, value in enumerate(values)]
    reference = InMemoryStore()
    for each in (store, reference):
        each.batch([*puts, PutOp(("n",), "missing", {"a.b`": 1})])
    filters = [{"a.b`": 1}, {"a": 1.0}, {"a": [1]}]
    filters += [{"a": test} for v in values for test in (v, {"$eq": v}, {"$ne": v})]
    for filter in filters:
        ours, theirs = (each.search(("n",), filter=filter, limit=99) for each in (store, reference))
        assert sorted(keys(ours)) == sorted(keys(theirs)), filter


def test_order_filters_take_ranges_paths_and_infinity(store):
    store.batch([PutOp(("n",), str(n), {"a": {"b": n}}) for n in range(4)])
    assert sorted(keys(store.search((), filter={"a.b": {"$gt": 0, "$lte": 2}}))) == ["1", "2"]
    assert len(store.search((), filter={"a": {"b": {"$gte": -math.inf, "$lt": 10**30}}})) == 4
    assert store.search((), filter={"a.b": {"$lt": math.nan}}) == []
    with pytest.raises(ValueError, match=r"\$in"):
        store.search((), filter={"a": {"$in": [1]}})


def test_namespace_listing_agrees_with_langgraphs_own_store(store):
    namespaces = ["a", "a b", "a b c", "a! c", "a d c", "b b", "b x y c"]
    reference = InMemoryStore()
    for each in (store, reference):
        each.batch([PutOp(tuple(labels.split()), "k", {}) for labels in namespaces])
    for options in [
        {},
        {"prefix": ("a",), "offset": 1, "limit": 2},
        {"prefix": ("*", "b")},
        {"prefix": ("a", "*", "c"), "max_depth": 2},
        {"prefix": ("none",), "max_depth": 1},
        {"suffix": ("c",), "max_depth": 2},
        {"prefix": ("a",), "suffix": ("*", "c")},
    ]:
        assert store.list_namespaces(**options) == reference.list_namespaces(**options), options


def test_an_item_scores_as_its_best_field(store):
    store.put(("n",), "two", {"parts": ["red fox", "blue whale"]}, index=["parts[*]"])
    store.put(("n",), "one", {"text": "blue sky"})
    store.put(("n",), "unindexed", {"text": "blue whale"}, index=False)
    found = store.search(("n",), query="blue whale")
    assert [(item.key, item.score) for item in found] == [("two", 1), ("one", 0.5)]
    assert keys(store.search(("n",), query="blue whale", offset=1)) == ["one"]


def test_an_index_without_embed_uses_the_servers_model(client):
    store = MemorydStore(client, index={"fields": ["text"]})
    store.put(("n",), "tax", {"text": "The invoice is overdue"})
    store.put(("n",), "pet", {"text": "Our puppy barks a lot"})
    assert keys(store.search(("n",), query="dog", limit=1)) == ["pet"]


def test_an_async_embedder_serves_the_async_methods(client, embed):
    async def aembed(texts):
        return embed(texts)

    store = MemorydStore(client, index={"dims": 256, "embed": aembed, "fields": ["text"]})
    asyncio.run(store.aput(("n",), "k", {"text": "green tea"}))
    assert asyncio.run(store.asearch(("n",), query="green tea"))[0].score == 1


def test_ttl_is_in_minutes_and_slides_on_reads_that_refresh(client):
    store = MemorydStore(client, ttl={"default_ttl": 90})
    store.put(("n",), "k", {"v": 1})

    def stored():
        return next(client.with_options(space="langgraph").list())

    first = stored()
    assert first.ttl == timedelta(minutes=90)
    store.get(("n",), "k", refresh_ttl=False)
    assert stored().expire_time == first.expire_time
    for read in (lambda: store.get(("n",), "k"), lambda: store.search(("n",))):
        before = stored()
        read()
        assert stored().expire_time > before.expire_time
    store.put(("n",), "k", {"v": 1}, ttl=None)
    assert stored().expire_time is None
    store.put(("n",), "k", {"v": 1}, ttl=1e-7)
    assert store.get(("n",), "k") is None
