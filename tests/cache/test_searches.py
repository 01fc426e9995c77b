"""What a cache saves a search, and that it changes no answer."""

import time
from contextlib import contextmanager

import numpy as np
import pytest

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import KEYWORD, VECTOR, at, ids, memory, patch, text, where
from memoryd_server.embedders.local import LocalEmbedder
from memoryd_server.indexes.qdrant import LOCAL_MODE
from memoryd_server.indexes.qdrant.selection import QdrantSelection
from memoryd_server.settings import Settings
from support.operating import serving


def counted(monkeypatch, owner, *names):
    calls = []

    def counting(real):
        return lambda *arguments: calls.append(real.__name__) or real(*arguments)

    for name in names:
        monkeypatch.setattr(owner, name, counting(getattr(owner, name)))
    return calls


@pytest.fixture
def asked(monkeypatch):
    """The searches that reach the index."""
    return counted(monkeypatch, QdrantSelection, "nearest", "matching")


@contextmanager
def remote(tmp_path, cache, **settings):
    with serving(tmp_path / "data", index=LOCAL_MODE, cache=cache, **settings) as (server, tenant):
        yield server, tenant("one"), tenant("two")


@pytest.mark.parametrize("mode", [VECTOR, 0])
def test_a_query_is_embedded_once_for_each_tenant(tmp_path, cache, monkeypatch, mode):
    with serving(tmp_path / "data", cache=cache, embedder=Settings.embedder) as (_, tenant):
        for name in ("one", "two"):
            tenant(name).upsert(text("a", "tea at five"), text("b", "a red bicycle"))
        embedded = counted(monkeypatch, LocalEmbedder, "embed_query", "embed_pieces")
        first = tenant("one").search("a hot drink", mode=mode)
        assert tenant("one").search("a hot drink", mode=mode) == first
        assert len(embedded) == 1
        tenant("two").search("a hot drink", mode=mode)
        assert ids(tenant("one").search("a vehicle", mode=mode)) == ["b", "a"]
        assert len(embedded) == 3


@pytest.mark.parametrize(("cache", "searches"), [("memory", 2), ("none", 4)])
def test_a_repeated_search_spares_a_remote_index(tmp_path, asked, cache, searches):
    with remote(tmp_path, cache) as (_, api, _):
        api.upsert(memory("a", "tea"), memory("b", "coffee", [0, 1]))
        assert api.search("tea", vector=[1, 0]) == api.search("tea", vector=[1, 0])
        assert len(asked) == searches


def test_a_cached_search_is_never_stale_or_anothers(tmp_path, cache):
    with remote(tmp_path, cache) as (_, api, other):

        def best(api, **fields):
            by_vector = ids(api.search(vector=[1, 0], limit=1, **fields))
            assert ids(api.search("tea", mode=KEYWORD, limit=1, **fields)) == by_vector
            return by_vector

        api.upsert(memory("far", "tea and more words", [1, 1], tags=["t"]))
        other.upsert(memory("theirs", "tea"))
        api.upsert(memory("aside", "tea"), space="side")
        saved = api.save()
        assert (best(api), best(other), best(api, space="side")) == (["far"], ["theirs"], ["aside"])
        api.upsert(memory("near", "tea"))
        assert (best(api), best(api, filter=where("tags", eq="t"))) == (["near"], ["far"])
        api.commit(patch("near", content="coffee", vector=[0, 1]))
        assert best(api) == ["far"]
        api.delete("far")
        assert ids(api.search(vector=[1, 0], limit=1)) == ["near"]
        api.restore(saved, replace=True)
        assert best(api) == ["far"]


def test_filters_that_differ_only_in_an_expiry_or_an_operator_share_no_entry(tmp_path):
    with remote(tmp_path, "memory") as (_, api, _):
        api.upsert(
            memory("soon", expire_time=at(5e9), tags=["x"]),
            memory("late", vector=[1, 1], expire_time=at(7e9), tags=["x", "y"]),
        )
        x, y = where("tags", eq="x"), where("tags", eq="y")
        for filter, best in (
            (Filter(none_of=[where("expire_time", lte=at(6e9))]), "late"),
            (Filter(none_of=[where("expire_time", lte=at(4e9))]), "soon"),
            (Filter(where=[*x.where, *y.where]), "late"),
            (Filter(any_of=[x, y]), "soon"),
        ):
            assert ids(api.search(vector=[1, 0], limit=1, filter=filter)) == [best]


def test_a_cached_candidate_that_expires_makes_room_for_the_next(tmp_path, monkeypatch):
    with remote(tmp_path, "memory") as (server, api, _):
        monkeypatch.setattr(server.engine.store, "spaces_with_expired", lambda now: [])
        api.upsert(memory("brief", expire_time=at(5e9)), memory("next", vector=[1, 1]))
        assert ids(api.search(vector=[1, 0], limit=1)) == ["brief"]
        monkeypatch.setattr(time, "time_ns", lambda: 6 * 10**18)
        assert ids(api.search(vector=[1, 0], limit=1)) == ["next"]


def test_what_a_damaged_index_proposed_is_not_used_after_its_repair(tmp_path):
    with remote(tmp_path, "memory") as (server, api, _):
        api.upsert(memory("lost"), memory("next", vector=[1, 1]))
        with server.engine.store.read(api.tenant) as reader:
            space = reader.space("default")
            (lost,) = reader.by_ids(space, ["lost"])
        server.engine.follower.catch_up(space)
        server.engine.index.apply(space, space.revision + 1, (), [lost.key])
        assert ids(api.search(vector=[1, 0], limit=1)) == ["next"]
        assert api.admin.VerifyIndex(admin.VerifyIndexRequest(repair=True), **api.options).repaired
        assert ids(api.search(vector=[1, 0], limit=1)) == ["lost"]


def test_redis_holds_no_text_and_no_memorys_vector(tmp_path, redis):
    with remote(tmp_path, redis.url, embedder=Settings.embedder) as (_, api, _):
        api.upsert(text("hush-id", "hush is the password"))
        (hit,) = api.search("what is hush", with_vectors=True)
    keys = redis.client.keys()
    held = b"".join([*keys, *redis.client.mget(keys)])
    assert [0 < redis.client.ttl(key) <= Settings.cache_ttl for key in keys] == [True] * 3
    assert b"hush" not in held
    assert np.array(hit.memory.vector, "f4")[:4].tobytes() not in held


def test_a_server_starts_and_answers_without_its_redis(tmp_path, redis):
    redis.close()
    with remote(tmp_path, redis.address) as (_, api, _):
        api.upsert(memory("a"))
        assert ids(api.search(vector=[1, 0])) == ids(api.search(vector=[1, 0])) == ["a"]
