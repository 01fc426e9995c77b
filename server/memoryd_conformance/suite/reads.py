"""Get, List, Describe, and the listings of scopes and tags."""

import time

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import KEYWORD, at, ids, memory, patch, put, refused, where


def test_get_keeps_the_order_asked_for_and_leaves_vectors_out(api):
    api.upsert(memory("a"), memory("b"))
    assert ids(api.get("b", "unknown", "a", "b")) == ["b", "a"]
    assert api.get("a")[0].vector == api.list()[0].vector == []
    assert api.search(vector=[1, 0])[0].memory.vector == []


def test_the_default_space_exists_before_any_write(api):
    assert api.get("a") == api.list() == api.search(vector=[1]) == api.scopes() == api.tags() == []
    assert api.count() == api.delete("a").deleted_count == 0
    assert api.purge(everything=True).deleted_count == 0


@pytest.mark.parametrize("call", ["get", "list", "count", "scopes", "tags", "delete"])
def test_another_unknown_space_is_not_found(api, call):
    with refused("SPACE_NOT_FOUND", "'typo'", code="NOT_FOUND"):
        getattr(api, call)(space="typo")


@pytest.mark.parametrize("filter", [None, where("tags", eq="t")], ids=["all", "filtered"])
def test_paging_gives_each_earlier_memory_once_while_others_are_written(api, filter):
    def batch(name, seconds, count):
        tags = [["t"], ["t"], []]
        return [
            memory(f"{i:03}{name}", tags=tags[i % 3], create_time=at(seconds)) for i in range(count)
        ]

    earlier = batch("newer", 20, 5) + batch("tied", 10, 400) + batch("older", 0, 5)
    api.upsert(*reversed(earlier))
    seen, token = [], ""
    for number in range(100):
        page = api.page(filter, page_size=37, page_token=token)
        seen += ids(page.memories)
        if not (token := page.next_page_token):
            break
        api.upsert(*batch(f"later{number}", 10, 4))
    assert len(seen) == len(set(seen))
    expected = [m.id for m in earlier if m.tags or not filter]
    assert [id for id in seen if "later" not in id] == expected


def test_a_page_token_fits_only_its_request(api):
    api.upsert(memory("a"), memory("b"))
    api.upsert(memory("a"), space="side")
    token = api.page(page_size=1).next_page_token
    assert api.page(page_token=token).next_page_token == ""
    for wrong in ({"space": "side"}, {"filter": where("id", eq="a")}):
        with refused("INVALID_PAGE_TOKEN"):
            api.page(page_token=token, **wrong)
    for damaged in (token[:-4], token[::-1], "é", "AAAA"):
        with refused("INVALID_PAGE_TOKEN"):
            api.page(page_token=damaged)
    api.restore(api.save(), replace=True)
    with refused("INVALID_PAGE_TOKEN", "restore"):
        api.page(page_token=token)


def test_large_answers_reach_a_stock_client(api):
    names = list("abcdef")
    for name in names:
        api.upsert(memory(name, "word " + "x" * 1_000_000, create_time=at(1)))
    assert ids(api.get(*names)) == ids(api.list()) == ids(api.search(vector=[1, 0])) == names
    assert ids(api.list(where("id", one_of=names))) == names


def test_no_call_returns_what_has_expired(api):
    api.upsert(
        memory("kept", "word", scope="/s", tags=["t"], create_time=at(2), expire_time=at(2**33)),
        memory("past", "word", scope="/s/x", tags=["t", "u"], create_time=at(1), expire_time=at(5)),
        memory("due", "word", scope="/gone", create_time=at(3)),
    )
    assert api.count() == 2
    api.commit(patch("due", expire_time=at(time.time())))
    within = Filter(scopes=["/s", "/gone"])
    for found in (
        api.get("kept", "past", "due"),
        api.list(),
        api.list(within),
        api.search(vector=[1, 0]),
        api.search("word", mode=KEYWORD),
    ):
        assert ids(found) == ["kept"]
    for summary in (api.describe(), api.describe(within)):
        assert (summary.count, summary.oldest_time, summary.newest_time) == (1, at(2), at(2))
    assert (api.scopes(), api.scopes("/s"), api.tags()) == ([("/s", 1)], [], [("t", 1)])
    assert api.spaces()[0].memory_count == api.purge(within, dry_run=True).deleted_count == 1
    assert api.delete("past").deleted_count == 0
    api.commit(put(memory("due"), expected_revision=0))
    assert api.get("due")[0].create_time != at(3)


def test_expired_memories_are_swept_from_the_store(api, server):
    api.upsert(memory("kept"), *(memory(str(i), expire_time=at(1)) for i in range(1100)))
    server.engine.janitor.sweep()
    with server.engine.store.read(api.tenant) as reader:
        assert [r.memory.id for r in reader.by_arrival(reader.space("default"))] == ["kept"]


def test_scopes_and_tags_are_counted_by_subtree(api):
    api.upsert(
        memory("1", scope="/ops", tags=["a", "a"]),
        memory("2", scope="/ops/x", tags=["a", "b"]),
        memory("3", scope="/ops/y/deep", tags=["B"]),
        memory("4", scope="/ops-2"),
        memory("5", scope="/ops0"),
        memory("6", scope="/opsec", tags=["c"]),
        memory("7", scope="/"),
    )
    children = [("/ops-2", 1), ("/ops", 3), ("/ops0", 1), ("/opsec", 1)]
    assert api.scopes() == api.scopes(page_size=1) == children
    assert api.scopes("ops/") == [("/ops/x", 1), ("/ops/y", 1)]
    assert api.tags("/ops", page_size=1) == [("B", 1), ("a", 2), ("b", 1)]
    api.commit(patch("2", scope="/opsec"))
    assert api.scopes("/ops") == [("/ops/y", 1)]
    assert api.tags("/opsec") == [("a", 1), ("b", 1), ("c", 1)]
