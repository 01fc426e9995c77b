"""Stores of format 2 and snapshots of format 1, as commit b36f5b0 wrote them, open whole."""

import gzip
import json
import multiprocessing
import os
import signal
import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import psycopg
import pytest

from history.contents import RECEIPT, contents
from history.sizes import assert_weighed
from memoryd_conformance.api import KEYWORD, Api, ids, memory, patch, refused, where
from memoryd_conformance.process import ServerProcess, connect
from memoryd_conformance.threads import together
from memoryd_server import adapters
from memoryd_server.settings import Settings
from memoryd_server.stores import schema, statements

FOLDER = Path(__file__).parent / "format2"


def unpacked(name):
    return gzip.decompress((FOLDER / name).read_bytes())


HELD = json.loads(unpacked("held.json.gz"))


@pytest.fixture
def old(database):
    if database.store == "sqlite":
        database.path.write_bytes(unpacked("memoryd.sqlite.gz"))
    else:
        database.run(unpacked("postgres.sql.gz").decode())
    # They would otherwise be too old to keep.
    for table in ("changes", "receipts"):
        database.run(f"UPDATE {table} SET time = ?", time.time_ns())
    return database


def version(database):
    return int(database.run("SELECT value FROM memoryd WHERE name = 'format_version'")[0][0])


def assert_whole(tenant):
    for name in ("default", "other"):
        assert contents(tenant(name).with_key(HELD["token"])) == HELD[name]


def test_an_old_store_is_served_whole_and_goes_on(old, replica):
    with replica() as tenant:
        assert_whole(tenant)
        assert_weighed(tenant.engine.store)
        api = tenant().with_key(HELD["token"])
        assert api.upsert(memory("once"), request_id=RECEIPT).revision == HELD["revision"]
        assert ids(api.search("second", mode=KEYWORD)) == ["a"]
        assert api.count(where("metadata.n", eq=2)) == 1
        with tenant.engine.store.read("default") as reader:
            found = reader.superseded_by(reader.space("default"), ["successor"])
            assert [record.memory.id for record in found] == ["m1"]
        with pytest.raises(Exception, match="UNAUTHENTICATED"):
            tenant().with_key(HELD["revoked_token"]).list()
        with refused("NO_LONGER_KEPT", code="OUT_OF_RANGE"):
            api.watch(token=HELD["watch_token"])

        with api.watch() as watch:
            revision = api.commit(patch("b", metadata_json='{"n": 3}')).revision
            assert watch.story(revision) == [["put b"]]
        assert [v.content for v in api.versions("b")] == ["long text " * 200] * 3
        for name in ("default", "other"):
            tenant(name).with_key(HELD["token"]).erase_tenant()
        assert tenant.engine.store.totals().stored_bytes == 0
    assert version(old) == schema.FORMAT_VERSION


def test_an_old_snapshot_is_restored_whole(replica):
    with replica() as tenant:
        tenant().restore((FOLDER / "format1.snapshot").read_bytes())
        assert contents(tenant()) == HELD["default"]


def test_an_upgraded_store_has_the_tables_of_a_new_one(old, tmp_path):
    def layout(settings):
        with closing(adapters.open_store(settings)) as store, store.read(""):
            database = store.database
            return {
                table: (
                    {(column.name, column.null) for column in database.get_columns(table)},
                    {tuple(index.columns) for index in database.get_indexes(table)} - {("key",)},
                )
                for table in (each._meta.table_name for each in schema.TABLES)
            }

    upgraded = layout(Settings(tmp_path, store=old.store))
    if old.store == "sqlite":
        (tmp_path / "new").mkdir()
    else:
        old.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert upgraded == layout(Settings(tmp_path / "new", store=old.store))


def open_until_killed(settings, last):
    """Dies after so many statements that take values."""
    run, numbers = statements.Compiler.run, count(1)

    def dying(*arguments):
        cursor = run(*arguments)
        if next(numbers) == last:
            os.kill(os.getpid(), signal.SIGKILL)
        return cursor

    statements.Compiler.run = dying
    adapters.open_store(settings).close()


def test_an_upgrade_that_is_killed_at_any_statement_loses_nothing(old, replica, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "memoryd_server.stores.sqlite"])
    for last in count(1):
        arguments = Settings(tmp_path, store=old.store), last
        process = context.Process(target=open_until_killed, args=arguments)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        if version(old) == schema.FORMAT_VERSION:
            break
    assert last > 15
    with replica() as tenant:
        assert_whole(tenant)
        assert_weighed(tenant.engine.store)


def test_stores_that_open_together_upgrade_once(old, tmp_path, caplog):
    stores = together(adapters.open_store, [Settings(tmp_path, store=old.store)] * 4)
    assert_weighed(stores[0])
    for store in stores:
        store.close()
    assert caplog.text.count("1 of 7") == caplog.text.count("7 of 7") == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_replicas_start_together_and_an_older_server_cannot_write(old, tmp_path):
    flags = "--store", old.store, "--embedder", "none"
    with ExitStack() as stack:
        servers = [ServerProcess(tmp_path / name, *flags) for name in "ab"]
        for server in together(stack.enter_context, servers):
            line = stack.enter_context(connect(server))
            assert_whole(lambda name, line=line: Api(line, name))
        assert sorted("upgrading the store" in server.log for server in servers) == [False, True]
    with pytest.raises(psycopg.errors.NotNullViolation):
        old.run(
            "INSERT INTO changes (space, revision, previous, time, keys, notes)"
            " VALUES (1, 1000, 999, 0, '', '')"
        )
