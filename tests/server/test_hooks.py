"""Hooks on each of the four call shapes."""

import queue
import threading
from functools import partial

import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import ids, memory, put, refused
from memoryd_server import pacing
from memoryd_server.errors import SetupError, Unavailable
from support import hooks, plugins
from support.operating import serving
from support.waiting import eventually

SHAPES = {
    "Commit": lambda api: api.commit(put(memory("a"))),
    "Get": lambda api: api.get("a"),
    "Restore": lambda api: api.restore(api.saved, replace=True, chunk=10),
    "Upsert": lambda api: api.upsert(memory("a")),
}


@pytest.fixture
def hooked(tmp_path, monkeypatch):
    """A server with the spy, a tenant that holds a snapshot of one memory, and the spy."""
    plugins.install(tmp_path / "site", hooks.ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    with serving(tmp_path / "data", store="memory:", hooks=("spy",)) as (server, tenant):
        api, source = tenant("t"), tenant("source")
        source.upsert(memory("a"))
        api.saved = source.save()
        hooks.Spy.latest.seen.clear()
        yield server, api, hooks.Spy.latest


def batches(*contents):
    return [pb.UpsertRequest(memories=[memory(content, content)]) for content in contents]


@pytest.mark.parametrize("method", SHAPES)
def test_a_call_is_reported_once_however_often_it_is_tried(hooked, monkeypatch, method):
    server, api, spy = hooked
    store, faults = server.engine.store, [Unavailable("busy")] * 2

    def flaky(real, *arguments):
        if faults and threading.current_thread().name.startswith(("call", "read-ahead")):
            raise faults.pop()
        return real(*arguments)

    monkeypatch.setattr(store, "read", partial(flaky, store.read))
    monkeypatch.setattr(store, "write", partial(flaky, store.write))
    SHAPES[method](api)
    assert (spy.seen, faults) == ([("before", method), ("OK", method)], [])


@pytest.mark.parametrize("method", SHAPES)
def test_a_fault_before_a_call_stops_it(hooked, method):
    _, api, spy = hooked
    spy.broken = {"before"}
    with refused("UNSPECIFIED", "fault of its own", code="INTERNAL"):
        SHAPES[method](api)
    assert spy.seen == [("before", method), ("INTERNAL", method)]
    spy.broken = set()
    assert api.count() == 0


@pytest.mark.parametrize("method", ["Commit", "Restore", "Upsert"])
def test_a_fault_after_a_write_does_not_make_it_an_error(hooked, method):
    _, api, spy = hooked
    spy.broken = {"sending", "after"}
    assert SHAPES[method](api).revision == 1
    assert ids(api.get("a")) == ["a"]


def test_a_hook_can_refuse_a_call_of_any_shape(hooked):
    _, api, spy = hooked
    for call in (
        lambda: api.commit(put(memory(content="forbidden"))),
        lambda: api.get("forbidden"),
        lambda: api.restore(api.saved[:20] + b"forbidden", chunk=20),
        lambda: api.upsert(memory(content="forbidden")),
    ):
        with refused("REFUSED_BY_HOOK", "not allowed", code="PERMISSION_DENIED"):
            call()
    assert spy.seen[1::2] == [("PERMISSION_DENIED", method) for method in SHAPES]
    assert api.count() == 0


def test_a_refused_batch_ends_its_stream_after_the_earlier_ones_are_acknowledged(hooked):
    _, api, spy = hooked
    stream = api.stream(batches("one", "two", "forbidden", "four"))
    assert [next(stream).ids, next(stream).ids] == [["one"], ["two"]]
    with refused("REFUSED_BY_HOOK", code="PERMISSION_DENIED"):
        next(stream)
    assert [code for code, _ in spy.seen if code != "before"] == ["OK", "OK", "PERMISSION_DENIED"]
    assert sorted(ids(api.list())) == ["one", "two"]


def test_a_batch_read_ahead_of_a_failure_is_reported_as_cancelled(hooked, monkeypatch):
    monkeypatch.setattr(pacing, "crowded", lambda: False)
    server, api, spy = hooked

    def write(*_):
        eventually(lambda: len(spy.seen) == 2)
        raise Unavailable("down", maybe_applied=True)

    monkeypatch.setattr(server.engine.store, "write", write)
    with refused("BACKEND_UNAVAILABLE", code="UNAVAILABLE"):
        list(api.stream(batches("one", "two")))
    eventually(lambda: len(spy.seen) == 4)
    assert [code for code, _ in spy.seen] == ["before", "before", "UNAVAILABLE", "CANCELLED"]


def test_each_search_of_an_open_stream_has_its_own_outcome(hooked):
    _, api, spy = hooked
    feed = queue.SimpleQueue()
    stream = api.memories.SearchMany(iter(feed.get, None), **api.options)
    for search, code in (({"vector": [1]}, "OK"), ({}, "INVALID_ARGUMENT"), ({"query": "a"}, "OK")):
        spy.seen.clear()
        feed.put(pb.SearchManyRequest(search=search))
        next(stream)
        assert spy.seen == [("before", "SearchMany"), (code, "SearchMany")]
    feed.put(None)
    assert (list(stream), len(spy.seen)) == ([], 2)


def test_an_unknown_hook_stops_the_start(tmp_path):
    with (
        pytest.raises(SetupError, match=r"--hook cannot be 'audti'\. Use audit"),
        serving(tmp_path, hooks=("audti",)),
    ):
        pass
