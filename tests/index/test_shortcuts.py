"""Ways around the usual following of the log, which must change no answer."""

import numpy as np
import pytest

from memoryd.v1 import admin_service_pb2 as admin
from memoryd_conformance.api import delete, ids, memory, patch, put, refused, towards, where
from memoryd_server.engine import backlog, staging
from support.operating import serving
from support.waiting import eventually


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path) as (server, tenant):
        yield server.engine, tenant


def sound(api):
    found = api.admin.VerifyIndex(admin.VerifyIndexRequest(), **api.options)
    return not (found.missing_count or found.stray_count or found.outdated_count)


def large_snapshot(api):
    vectors = np.random.default_rng(0).normal(size=(3000, 400)).tolist()
    api.upsert(*(memory(str(n), f"word{n}", vector) for n, vector in enumerate(vectors)))
    return api.save(), vectors


def test_a_vector_search_sees_writes_that_the_index_has_yet_to_apply(site, monkeypatch):
    engine, tenant = site
    api = tenant()
    api.upsert(*(memory(name, vector=towards(10 * n)) for n, name in enumerate("abcde")))
    eventually(lambda: not engine.follower.backlog.lag() and not engine.follower.backlog._lanes)
    monkeypatch.setattr(backlog, "_GATHERING_SECONDS", 600)
    monkeypatch.setattr(engine.janitor, "_catch_up", lambda _: None)
    api.commit(put(memory("new", vector=towards(5))), delete("a"))
    api.commit(patch("b", vector=towards(90)), put(memory("brief", vector=towards(1))))
    api.commit(delete("brief"), patch("new", vector=towards(25)))
    expected = ["c", "new", "d", "e", "b"]
    assert ids(api.search(vector=[1, 0])) == expected
    assert engine.follower.backlog.lag() == 3
    # This one applies the three together.
    assert len(api.search("text")) == 5
    assert engine.follower.backlog.lag() == 0
    assert ids(api.search(vector=[1, 0])) == expected
    assert sound(api)


@pytest.mark.parametrize("disturbed", [False, True])
def test_a_restore_is_indexed_at_the_revision_that_it_gets(site, monkeypatch, disturbed):
    engine, tenant = site
    (saved, vectors), api = large_snapshot(tenant("source")), tenant("copy")
    add, build, built = staging.Staging.add, engine.follower._build, []

    def meddling(self, block):
        add(self, block)
        engine.janitor.tidy()
        if disturbed and block is None:
            api.upsert(memory("meanwhile"))

    def building(space, untouched):
        built.append(space.tenant)
        build(space, untouched)

    monkeypatch.setattr(staging.Staging, "add", meddling)
    monkeypatch.setattr(engine.follower, "_build", building)
    revision = api.restore(saved, replace=True).revision
    assert ids(api.search(vector=vectors[2999], limit=1)) == ["2999"]
    assert api.count(where("revision", eq=revision)) == 3000
    assert sound(api)
    assert ("copy" in built) == disturbed


def test_a_failed_restore_leaves_nothing_in_the_index(site, monkeypatch):
    engine, tenant = site
    (saved, _), api = large_snapshot(tenant("source")), tenant("copy")
    add = staging.Staging.add

    def meddling(self, block):
        add(self, block)
        if block is None:
            api.upsert(memory("meanwhile"))

    monkeypatch.setattr(staging.Staging, "add", meddling)
    with refused("TENANT_NOT_EMPTY", code="FAILED_PRECONDITION"):
        api.restore(saved)
    assert set(engine.index.spaces()) <= {space.number for space in engine.store.spaces()}
    assert len(engine.store.spaces()) == 2
