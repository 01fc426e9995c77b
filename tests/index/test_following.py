"""The follower keeps tenants apart, and says how far behind it is."""

import threading

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import memory
from memoryd_server import factory
from memoryd_server.model.callers import Caller
from memoryd_server.settings import Settings
from support.operating import serving
from support.waiting import eventually


def write(engine, tenant, id):
    engine.writes.upsert(Caller(tenant), pb.UpsertRequest(memories=[memory(id)])).commit()


def position(engine, tenant):
    with engine.store.read(tenant) as reader:
        return engine.index.position(reader.space("default"))


def test_a_tenant_whose_indexing_is_stuck_holds_up_no_other(tmp_path, monkeypatch):
    with factory.engine(Settings(tmp_path, embedder="none")) as engine:
        free, apply = threading.Event(), engine.index.apply

        def held_up(space, *change):
            if space.tenant == "slow":
                free.wait()
            apply(space, *change)

        monkeypatch.setattr(engine.index, "apply", held_up)
        try:
            for number in range(20):
                write(engine, "slow", str(number))
            write(engine, "quick", "a")
            eventually(
                lambda: position(engine, "quick") == 1 and engine.follower.backlog.lag() == 20
            )
        finally:
            free.set()
        eventually(lambda: position(engine, "slow") == 20 and engine.follower.backlog.lag() == 0)


def test_another_servers_writes_are_followed_for_loaded_spaces_alone(tmp_path):
    settings = Settings(tmp_path, embedder="none")
    with factory.engine(settings) as first, factory.engine(settings) as second:
        write(second, "loaded", "a")
        eventually(lambda: position(second, "loaded") == 1)
        second.janitor.follow()
        for tenant in ("loaded", "cold"):
            write(first, tenant, "b")
        second.janitor.follow()
        assert (position(second, "loaded"), position(second, "cold")) == (2, None)


def test_moving_to_another_index_erases_the_files_of_the_old_one(tmp_path):
    (tmp_path / "index/2024").mkdir(parents=True)
    for index in ("embedded", "qdrant-edge", "embedded"):
        with serving(tmp_path, index=index) as (_, tenant):
            tenant().upsert(*(memory(str(n)) for n in range(300)))
            assert len(tenant().search(vector=[1, 0])) == 10
        assert (tmp_path / "index/0").exists() == (index == "embedded")
        assert (tmp_path / "qdrant-edge").exists() == (index == "qdrant-edge")
    assert (tmp_path / "index/2024").exists()
