"""SQLite has one writer, so it erases a large purge in turns. Nobody may be able to tell."""

import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import Api, delete, edge, ids, memory, patch, refused, supersede
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import retries
from memoryd_server.engine import erasures
from memoryd_server.stores import sqlite_base, sqlite_purges
from support.operating import command, serving, start
from support.waiting import eventually

GONE = [f"gone{n}" for n in range(200)]
ERASURES = {
    "purge": lambda api: api.purge(Filter(scopes=["/gone"])),
    "delete": lambda api: api.delete(*GONE),
}


def furnish(api):
    last = GONE[-1]
    api.upsert(memory("kept", "hay", scope="/kept", tags=["t"], thread="chat"), memory("old"))
    api.upsert(*(memory(id, "hush", scope="/gone", tags=["t"], thread="chat") for id in GONE))
    api.commit(patch(last, content="hush again"), delete(GONE[-2]), delete(GONE[-3]))
    api.commit(supersede("old", memory(GONE[-3], "hush", scope="/gone")))
    api.commit(supersede(GONE[-3], memory(GONE[-2], "hush")))
    api.link(edge("kept", last), edge(last, "kept"), edge("kept", "old"))
    api.rate(last, note="hush")
    api.upload("file", b"hush", memory_id=last)


def seen(api):
    hits = api.search("hush hay", limit=300, neighbours=2, include_hidden=True)
    return (
        [api.count(), api.scopes(), api.tags(), api.get(*GONE), api.edges(), api.artifacts()],
        [[(m.id, m.superseded_by) for m in api.list(order=o)] for o in pb.ListOrder.values()],
        [
            ids(api.traverse("kept")),
            [(hit.memory.id, ids(hit.before), ids(hit.after)) for hit in hits],
        ],
    )


def rows(data, query):
    with closing(sqlite3.connect(data / "memoryd.sqlite")) as database:
        return database.execute(query).fetchone()[0]


@contextmanager
def stalled(monkeypatch):
    """A purge commits with most of its rows still stored, and its later turns erase none."""
    with monkeypatch.context() as patches:
        patches.setattr(sqlite_purges, "_TURN_SECONDS", 0)
        patches.setattr(sqlite_base, "_PURGING_SECONDS", 0)
        patches.setattr(sqlite_purges.PurgingTransaction, "go_on_purging", lambda *_: False)
        yield patches


@pytest.mark.parametrize("erasure", ERASURES)
def test_a_purge_is_whole_from_its_first_commit_and_others_write_during_it(
    tmp_path, monkeypatch, erasure
):
    with serving(tmp_path) as (_, tenant), ThreadPoolExecutor(2) as pool:
        api, twin = tenant("busy"), tenant("twin")
        furnish(api)
        furnish(twin)
        for name in GONE:
            twin.delete(name)
        with stalled(monkeypatch), api.watch() as watch:
            purge = pool.submit(ERASURES[erasure], api)
            eventually(lambda: rows(tmp_path, "SELECT count(*) FROM purged") > 100)
            again = pool.submit(api.upsert, memory(GONE[-1], "new"))
            tenant("quiet").upsert(memory("a"))
            assert seen(api) == seen(twin)
            tenant("copy").restore(api.save())
            assert seen(tenant("copy")) == seen(twin)
            assert not purge.done()
            assert not again.done()
        assert purge.result().deleted_count == len(GONE)
        again.result()
        assert [each.content for each in api.versions(GONE[-1])] == ["new"]
        assert api.feedback(GONE[-1]) == []
        with api.watch(token=watch.token) as late:
            [story] = late.story(purge.result().revision)
        assert set(story) == {"put old", *(f"deleted {name}" for name in GONE)}
        assert b"hush" not in b"".join(file.read_bytes() for file in tmp_path.glob("memoryd.*"))


@pytest.mark.parametrize("then", ["serve", "migrate"])
def test_a_purge_that_a_stop_cut_short_is_finished(tmp_path, monkeypatch, postgres, then):
    data, settings = tmp_path / "data", {}
    with stalled(monkeypatch) as patches, serving(data) as (_, tenant):
        furnish(tenant())
        patches.setattr(retries, "seconds_left", lambda: 0)
        ERASURES["purge"](tenant())
        after = seen(tenant())
    assert rows(data, "SELECT count(*) FROM memories") > 100
    if then == "migrate":
        settings["store"] = postgres.new_database()
        command("migrate", "--data", data, "--to", settings["store"])
    with serving(data, **settings) as (_, tenant):
        assert seen(tenant()) == after
        eventually(lambda: not rows(data, "SELECT count(*) FROM purges"))
    assert rows(data, "SELECT count(*) FROM memories") == 2
    assert b"hush" not in (data / "memoryd.sqlite").read_bytes()


@pytest.mark.parametrize("erasure", ERASURES)
def test_writes_that_land_while_a_purge_is_prepared_count(store, tmp_path, monkeypatch, erasure):
    with serving(tmp_path, store=store) as (_, tenant):
        api, real, once = tenant(), erasures.Erasure.catch_up, threading.Lock()
        furnish(api)

        def catch_up(*arguments):
            real(*arguments)
            if once.acquire(blocking=False):
                api.commit(patch("gone0", scope="/kept"), patch("gone1", tags=["other"]))
                api.delete("gone2", "gone3")
                api.upsert(memory("gone3", scope="/gone"))

        monkeypatch.setattr(erasures.Erasure, "catch_up", catch_up)
        kept = ["gone0"] * (erasure == "purge") + ["kept", "old"]
        assert ERASURES[erasure](api).deleted_count == len(GONE) + 1 - len(kept)
        assert sorted(ids(api.list())) == kept
        assert (api.count(), api.tags()) == (len(kept), [("t", len(kept) - 1)])


def test_a_key_is_revoked_and_a_worker_starts_during_a_long_commit(tmp_path):
    token = command("keys", "create", "--data", tmp_path, "--tenant", "t").split("memoryd_")[1]
    with closing(sqlite3.connect(tmp_path / "memoryd.sqlite", isolation_level=None)) as long:
        [(key_id,)] = long.execute("SELECT id FROM api_keys")
        long.execute("BEGIN IMMEDIATE")
        revoke = start("keys", "revoke", key_id.decode(), "--data", tmp_path)
        with ServerProcess(tmp_path, "--embedder", "none", "--workers", 2) as server:
            # Longer than SQLite itself is told to wait.
            with pytest.raises(subprocess.TimeoutExpired):
                revoke.wait(sqlite_base.BUSY_MS / 1000 + 1)
            long.execute("COMMIT")
            output, _ = revoke.communicate()
            assert revoke.returncode == 0, output
            with connect(server) as channel, refused("INVALID_KEY", code="UNAUTHENTICATED"):
                Api(channel, "t").with_key(f"memoryd_{token.split()[0]}").count()
            assert server.stop() == 0
