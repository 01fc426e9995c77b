import threading
from contextlib import ExitStack

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import at, edge, memory, patch, refused, where
from memoryd_server.engine import watch
from memoryd_server.engine.keys import Keys
from memoryd_server.model.keys import Role
from support.operating import serving
from support.waiting import eventually

FILTERS = {
    "scopes": (lambda n: Filter(scopes=[f"/users/{n}"]), lambda n: {"scope": f"/users/{n}/chat"}),
    "metadata": (lambda n: where("metadata.user", eq=n), lambda n: {"metadata": {"user": n}}),
    "either tag": (
        lambda n: Filter(any_of=[where("tags", eq=f"a{n}"), where("tags", eq=f"b{n}")]),
        lambda n: {"tags": [f"b{n}"]},
    ),
}


@pytest.mark.parametrize("kind", FILTERS)
def test_a_write_wakes_only_the_watches_that_it_concerns(store, tmp_path, monkeypatch, kind):
    wanted, fields = FILTERS[kind]
    real, woken = watch.Watches._page, []

    def page(self, subscription, position):
        woken.append(subscription)
        return real(self, subscription, position)

    monkeypatch.setattr(watch, "_TOKEN_SECONDS", 1000)
    monkeypatch.setattr(watch.Watches, "_page", page)
    with serving(tmp_path, store=store) as (_, tenant), ExitStack() as stack:
        api = tenant()
        api.upsert(memory("first"))
        watches = [stack.enter_context(api.watch(wanted(n))) for n in range(30)]
        eventually(lambda: all(subscription.resume for subscription in woken))
        woken.clear()
        for n in range(20):
            api.upsert(memory(f"other{n}", **fields(99)))
            api.commit(patch(f"other{n}", content="changed"))
        api.upsert(memory("a", **fields(7)), memory("b", **fields(7)))
        linked = api.link(edge("a", "b")).revision
        assert watches[7].story(linked) == [["put a", "put b"], ["linked a b"]]
        left = api.commit(patch("a", scope="/", metadata_json='{"user": 99}', tags=[])).revision
        assert watches[7].story(left) == [["left a"]]
        assert len(set(woken)) == 1


def test_a_thousand_watches_hold_few_threads_and_each_hears_its_own(tmp_path):
    with serving(tmp_path) as (server, tenant), ExitStack() as stack:
        api, before = tenant(), threading.active_count()
        scopes = [f"/users/{n}" for n in range(1000)]
        watches = [stack.enter_context(api.watch(Filter(scopes=[scope]))) for scope in scopes]
        assert threading.active_count() - before < 100
        for start in range(0, len(scopes), 10):
            api.upsert(*(memory(scope, scope=scope) for scope in scopes[start : start + 10]))
        for n, each in enumerate(watches):
            assert each.story(1 + n // 10) == [[f"put {scopes[n]}"]]
        stack.close()
        eventually(lambda: not server._sentry.open)
        assert not server.engine.watches._feeds._feeds


def test_a_sleeping_watch_gets_newer_tokens_and_the_writes_of_replicas(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(watch, "_TOKEN_SECONDS", 0.1)
    url = postgres.new_database()
    with (
        serving(tmp_path, store=url) as (_, here),
        serving(tmp_path, store=url) as (_, there),
        here().watch(Filter(scopes=["/mine"])) as mine,
    ):
        revision = there().upsert(memory("other", scope="/theirs")).revision
        assert next(r for r in mine.responses if r.revision == revision).events == []
        assert mine.story(there().upsert(memory("a", scope="/mine")).revision) == [["put a"]]


@pytest.mark.parametrize("ending", ["delete", "purge", "expiry"])
@pytest.mark.parametrize("wanted", [None, where("tags", eq="t")], ids=["all", "tagged"])
def test_a_limited_key_hears_that_a_memory_left_and_nothing_more(store, tmp_path, ending, wanted):
    with serving(tmp_path, store=store) as (server, tenant):
        keys = Keys(server.engine.store)
        owner = tenant().with_key(keys.create(Role.admin, None, [], "")[1])
        limited = tenant().with_key(keys.create(Role.read, None, ["/ann"], "")[1])
        owner.upsert(memory("moved", scope="/ann", tags=["t"]), memory("foreign", scope="/bob"))
        with limited.watch(wanted) as live:
            left = owner.commit(patch("moved", scope="/bob")).revision
            assert live.story(left) == [["left moved"]]
            if ending == "delete":
                owner.delete("moved", "foreign")
            elif ending == "purge":
                owner.purge(Filter(scopes=["/bob"]))
            else:
                owner.commit(patch("moved", expire_time=at(1)))
                server.engine.janitor.sweep()
            last = owner.upsert(memory("last", scope="/ann", tags=["t"])).revision
            assert live.story(last) == [["put last"]]
        # One that was away hears the same, though the memory is gone.
        with limited.watch(wanted, token=live.first.token) as late:
            assert late.story(last) == [["left moved"], ["put last"]]


def test_a_sleeping_watch_ends_with_its_key_or_its_server(tmp_path):
    with serving(tmp_path) as (server, tenant):
        keys = Keys(server.engine.store)
        (revoked, first), (_, second) = (keys.create(Role.read, None, [], "") for _ in range(2))
        ended, kept = (tenant().with_key(token).watch() for token in (first, second))
        keys.revoke([revoked.id])
        with refused("INVALID_KEY", code="UNAUTHENTICATED"):
            ended.parts()
        server.engine.watches.close()
        with refused("BACKEND_UNAVAILABLE", "stopping", code="UNAVAILABLE"):
            kept.parts()
