"""What a SQLite store does to its own file while it serves."""

import random
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest

from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import edge, ids, memory, patch
from memoryd_conformance.threads import meanwhile
from memoryd_server.errors import SetupError
from memoryd_server.stores import sqlite, sqlite_repair, sqlite_sweeper
from support.operating import serving
from support.waiting import eventually

USERS = 300


def sql(data, script):
    with closing(sqlite3.connect(data / sqlite.FILE_NAME)) as database:
        return [database.execute(part).fetchall() for part in script.split(";")][-1]


def in_files(data):
    """Read by another process, since closing a file would drop the locks of the server in this."""
    files = list(data.glob("memoryd.sqlite*"))
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


def size(data):
    return sum(file.stat().st_size for file in data.glob("memoryd.sqlite*"))


def churn(api):
    """Rows that grow and shrink make SQLite move their neighbours between pages."""
    rng, names = random.Random(1), [(n % USERS, n) for n in range(10 * USERS)]

    def words(user):
        return f"secret{user:03} " * rng.randrange(2, 60)

    api.upsert(*(memory(str(n), words(user), scope=f"/u/{user}") for user, n in names))
    for _ in range(3):
        api.commit(*(patch(str(n), content=words(user)) for user, n in rng.sample(names, 1000)))
        api.touch(*(str(n) for _, n in rng.sample(names, 1000)))


def users_in_files(data):
    return set(map(int, re.findall(rb"secret(\d{3})", in_files(data))))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(sqlite_sweeper, "_LARGEST_AT_ONCE", 0)
    monkeypatch.setattr(sqlite_sweeper, "_REST_SECONDS", 0)
    monkeypatch.setattr(sqlite_sweeper, "_PAGES_BLANKED_AT_ONCE", 16)


@pytest.mark.parametrize("shrinks", [True, False])
def test_erased_text_leaves_the_file_while_it_is_served(
    tmp_path, monkeypatch, as_if_large, shrinks
):
    if not shrinks:
        with serving(tmp_path):
            pass
        sql(tmp_path, "PRAGMA auto_vacuum = none; VACUUM")
        monkeypatch.setattr(sqlite, "make_shrinkable", lambda *_: None)
    kept = set(range(0, USERS, 3))
    with serving(tmp_path) as (_, tenant):
        api, busy = tenant(), tenant("busy")
        with monkeypatch.context() as patches:
            patches.setattr(sqlite_sweeper.Sweeper, "work", lambda *_: None)
            churn(api)
            # An overflow page holds only data, which may look like anything.
            odd = bytes([13, 0, 0, 0, 0, 16, 0, 0]) * 20_000
            api.upload("odd", odd)
            api.purge(Filter(scopes=[f"/u/{user}" for user in set(range(USERS)) - kept]))
            assert users_in_files(tmp_path) > kept
        held = api.export()
        with meanwhile(lambda n: busy.upsert(memory(str(n % 50), "x" * n)), lambda _: api.count()):
            eventually(lambda: users_in_files(tmp_path) == kept)
        assert (api.export(), api.download("odd")) == (held, odd)
        # No cached page brings any back.
        api.touch(*ids(held))
        assert users_in_files(tmp_path) == kept
    assert sql(tmp_path, "PRAGMA integrity_check") == [("ok",)]


def test_a_small_store_is_clean_when_the_purge_returns(tmp_path):
    with serving(tmp_path) as (_, tenant):
        churn(tenant())
        tenant().purge(Filter(scopes=[f"/u/{user}" for user in range(100, USERS)]))
        assert users_in_files(tmp_path) == set(range(100))


@pytest.mark.parametrize("made_to_shrink", [True, False])
def test_freed_space_is_given_back(tmp_path, as_if_large, made_to_shrink):
    with serving(tmp_path) as (_, tenant):
        tenant().upsert(*(memory(str(n), metadata={"a": "x" * 500_000}) for n in range(40)))
        tenant().upsert(memory("kept"))
    if not made_to_shrink:
        sql(tmp_path, "PRAGMA auto_vacuum = none; VACUUM")
    with serving(tmp_path) as (_, tenant):
        assert size(tmp_path) > 20_000_000
        assert tenant().delete(*map(str, range(40))).deleted_count == 40
        eventually(lambda: size(tmp_path) < 2_000_000)
        assert ids(tenant().list()) == ["kept"]
    assert {path.name for path in tmp_path.glob("memoryd.[ns]*")} == {sqlite.FILE_NAME}


def test_small_writes_keep_the_log_short(tmp_path):
    with serving(tmp_path) as (_, tenant):
        for n in range(60):
            tenant().upsert(memory("a", metadata={"a": f"{n:02}" * 400_000}))
            assert (tmp_path / f"{sqlite.FILE_NAME}-wal").stat().st_size < 30 << 20


def everything(api):
    return api.everything(), api.scopes(), api.tags(), api.spaces(), api.count()


@pytest.fixture
def held(tmp_path):
    with serving(tmp_path) as (_, tenant):
        api = tenant()
        fields = {"scope": "/scope", "tags": ["tag"], "thread": "chat", "importance": 0.7}
        api.upsert(*(memory(f"name{n}", **fields) for n in range(20)), request_id="request")
        api.commit(patch("name1", content="changed"))
        api.link(edge("name1", "name2"))
        api.rate("name1")
        api.upload("file", memory_id="name1")
        return everything(api)


def flip_last_bit(data, name, of=None):
    """Of a table's or an index's only page: in the first text `of`, or else in its last byte."""
    [(page,)] = sql(data, f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'")
    file = bytearray((data / sqlite.FILE_NAME).read_bytes())
    end = page * 8192
    file[file.index(of, end - 8192, end) + len(of) - 1 if of else end - 1] ^= 0x40
    (data / sqlite.FILE_NAME).write_bytes(file)


def test_a_flipped_bit_in_any_index_is_mended_with_nothing_lost(tmp_path, held):
    indexes = sql(tmp_path, "SELECT name, tbl_name FROM sqlite_schema WHERE type = 'index'")
    mended = set()
    for name, table in indexes:
        flip_last_bit(tmp_path, name)
        if sql(tmp_path, "PRAGMA integrity_check") != [("ok",)]:
            mended.add(table)
        with serving(tmp_path) as (_, tenant):
            assert everything(tenant()) == held, name
        assert sql(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert mended >= {"memories", "spaces", "tenants", "tallies", "versions", "edges", "changes"}


def test_an_index_that_sqlite_cannot_even_drop_is_mended(tmp_path, held):
    path = tmp_path / sqlite.FILE_NAME
    [(page,)] = sql(tmp_path, "SELECT rootpage FROM sqlite_schema WHERE name = 'memory_id'")
    file, start = bytearray(path.read_bytes()), (page - 1) * 8192
    # The first entry's length, which now reaches past the page.
    file[start + int.from_bytes(file[start + 8 : start + 10])] ^= 0x80
    path.write_bytes(file)
    with pytest.raises(sqlite3.DatabaseError):
        sql(tmp_path, "REINDEX")
    sequences = sql(tmp_path, "SELECT * FROM sqlite_sequence")
    with serving(tmp_path) as (_, tenant):
        assert everything(tenant()) == held
    assert sql(tmp_path, "SELECT * FROM sqlite_sequence") == sequences
    assert sql(tmp_path, "PRAGMA integrity_check") == [("ok",)]


def test_a_large_stores_index_is_mended_while_it_is_served(tmp_path, held, monkeypatch, caplog):
    monkeypatch.setattr(sqlite, "_LARGEST_CHECKED_FIRST", 0)
    flip_last_bit(tmp_path, "memory_id", b"name7")
    with serving(tmp_path) as (server, tenant):
        eventually(lambda: not server.engine.store._checker.is_checking)
        assert ids(tenant().get("name7")) == ["name7"]
        assert everything(tenant()) == held
    assert "damaged indexes were rebuilt" in caplog.text


@pytest.mark.parametrize(
    ("beyond", "bit"), [(0, 0x40), (0, 0x01), (5, 0x01)], ids=["id", "another's id", "time"]
)
def test_a_flipped_bit_in_a_memorys_columns_is_mended_from_its_body(tmp_path, held, beyond, bit):
    [(page,)] = sql(tmp_path, "SELECT rootpage FROM sqlite_schema WHERE name = 'memories'")
    path, name = tmp_path / sqlite.FILE_NAME, b"\x01name7"
    file = bytearray(path.read_bytes())
    file[file.index(name, (page - 1) * 8192, page * 8192) + len(name) - 1 + beyond] ^= bit
    path.write_bytes(file)
    assert sql(tmp_path, "PRAGMA integrity_check") != [("ok",)]
    with serving(tmp_path) as (_, tenant):
        assert everything(tenant()) == held
        assert ids(tenant().get("name6", "name7")) == ["name6", "name7"]


@pytest.mark.parametrize(
    ("table", "text"),
    [("spaces", b"default"), ("tallies", b"/scope")],
)
def test_a_damaged_table_is_not_made_to_look_right(tmp_path, held, table, text):
    flip_last_bit(tmp_path, table, text)
    path = tmp_path / sqlite.FILE_NAME
    before = path.read_bytes()
    with pytest.raises(SetupError, match="more than its indexes"):
        sqlite_repair.rebuild_indexes(path)
    with pytest.raises(SetupError, match="is damaged"), serving(tmp_path):
        pass
    assert path.read_bytes() == before
