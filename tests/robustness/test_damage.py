"""A damaged store is refused and left as found, or gives DATA_LOSS. It never seems to hold less."""

import random
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from functools import partial

import grpc
import pytest

from memoryd_conformance.api import Api, ids, memory, refused
from memoryd_conformance.process import ServerProcess, StartFailed, connect
from memoryd_server.errors import SetupError
from memoryd_server.stores import sqlite
from robustness.noise import mutated
from robustness.samples import furnish
from support.operating import serving
from support.waiting import eventually

STORE, LOG, MARK = "memoryd.sqlite", "memoryd.sqlite-wal", "memoryd.mark"
PAGE = 8192


def seen(api):
    return (
        [api.save() and api.export(), api.count(), api.spaces(), api.scopes(), api.edges()],
        [api.get(*(f"m{n}" for n in range(300))), api.versions("a"), api.feedback("a")],
        [api.artifacts(), api.download("k"), ids(api.search("hay", limit=1000))],
    )


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Data folders as a kill and as a stop leave them, and what both hold."""
    folder = tmp_path_factory.mktemp("originals")
    with ServerProcess(folder / "stopped", "--embedder", "none") as server, connect(server) as line:
        api = Api(line, "default")
        furnish(api)
        for start in range(0, 300, 50):
            api.upsert(*(memory(f"m{n}", f"hay {n} " * 20) for n in range(start, start + 50)))
        held = seen(api)
        server.kill()
        shutil.copytree(server.data, folder / "killed")
        server.start()
        # This loads the index, so that the stop leaves its files.
        api.search("hay")
        server.stop()
    return folder, held


@pytest.fixture
def copy(originals, tmp_path):
    def make(name):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        return shutil.copytree(originals[0] / name, tmp_path / "data")

    return make


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def flipped(data, place, bits=0xFF):
    return data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :]


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def assert_refused(data, words):
    def files():
        found = (data / name for name in (STORE, LOG))
        return {path: path.read_bytes() for path in found if path.exists() and path.stat().st_size}

    before = files()
    # A refusal must not make the next start succeed.
    for _ in range(2):
        with pytest.raises(SetupError, match=words), serving(data):
            pass
    assert files() == before


@pytest.mark.parametrize("name", ["stopped", "killed"])
def test_an_undamaged_copy_is_served(copy, originals, name):
    with serving(copy(name)) as (_, tenant):
        assert seen(tenant()) == originals[1]


@pytest.mark.parametrize(
    ("name", "file", "change", "words"),
    [
        ("stopped", STORE, lambda data: b"", "it is empty"),
        ("killed", STORE, lambda data: b"", "it is empty"),
        ("stopped", STORE, lambda data: data[:1], "damaged"),
        ("stopped", STORE, lambda data: data[:PAGE], "damaged"),
        ("stopped", STORE, lambda data: data[: len(data) // 2], "damaged"),
        ("stopped", STORE, lambda data: data[:-PAGE], "damaged"),
        ("stopped", STORE, lambda data: bytes(len(data)), "not a database"),
        ("stopped", STORE, lambda data: flipped(data, 3), "not a database"),
        ("stopped", STORE, lambda data: data[: -3 * PAGE] + bytes(3 * PAGE), "damaged"),
        ("stopped", STORE, lambda data: data.replace(b'"body"', b'"bodz"'), "altered"),
        ("killed", LOG, lambda data: b"", "lacks its last"),
        ("killed", LOG, lambda data: data[: len(data) // 2], "lacks its last"),
        ("killed", LOG, lambda data: flipped(data, 0), "lacks its last"),
        ("killed", LOG, lambda data: flipped(data, len(data) - 100), "lacks its last 1 commit"),
    ],
)
def test_a_cut_or_overwritten_file_is_refused(copy, name, file, change, words):
    data = copy(name)
    edit(data / file, change)
    assert_refused(data, words)


@pytest.mark.parametrize(
    ("name", "files", "words"),
    [
        ("stopped", [STORE], "is missing"),
        ("killed", [STORE], "is missing"),
        ("killed", [STORE, MARK], "is missing"),
        ("killed", [STORE, LOG], "is missing"),
        ("killed", [LOG], "lacks its last"),
    ],
)
def test_a_deleted_file_is_missed(copy, name, files, words):
    data = copy(name)
    for file in files:
        (data / file).unlink()
    assert_refused(data, words)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (
            "UPDATE memoryd SET value = 99 WHERE name = 'format_version'; DROP TABLE tallies",
            "format version 99.*Upgrade memoryd",
        ),
        ("DELETE FROM memoryd WHERE name = 'format_version'", "no format version"),
        ("DROP TABLE memoryd", "table memoryd is missing"),
        ("DROP TABLE versions", "table versions is missing"),
        ("DELETE FROM memories WHERE key & 255 = 7", "counts disagree"),
        ("UPDATE spaces SET arrivals = arrivals - 1", "key again"),
        ("UPDATE tenants SET revision = 1", "ahead of its tenant"),
    ],
)
def test_a_newer_or_inconsistent_store_is_refused(copy, script, words):
    data = copy("stopped")
    run_sql(data / STORE, script)
    assert_refused(data, words)


def test_the_refusal_is_one_line(copy):
    data = copy("stopped")
    edit(data / STORE, lambda _: b"")
    with pytest.raises(StartFailed, match=r"\Aerror: .* is damaged: it is empty. Restore .*\n\Z"):
        ServerProcess(data, "--embedder", "none").start()


def test_a_shortened_store_is_served_once_the_operator_accepts_it(copy):
    data = copy("killed")
    edit(data / LOG, lambda log: log[:-100])
    assert_refused(data, f"delete {MARK}")
    (data / MARK).unlink()
    with serving(data) as (_, tenant):
        assert len(tenant().get(*(f"m{n}" for n in range(300)))) == 250


def test_a_backup_can_replace_a_stopped_store(copy, originals):
    data = copy("stopped")
    with serving(data) as (_, tenant):
        tenant().upsert(memory("later", "hay"))
    shutil.copy(originals[0] / "stopped" / STORE, data)
    with serving(data) as (_, tenant):
        assert seen(tenant()) == originals[1]


def test_a_damaged_mark_or_half_made_store_stops_nothing(copy, originals, tmp_path):
    data = copy("killed")
    edit(data / MARK, lambda mark: flipped(mark, len(mark) - 1))
    with serving(data) as (_, tenant):
        assert seen(tenant()) == originals[1]
    (tmp_path / "memoryd.new").write_bytes(b"half")
    with serving(tmp_path) as (_, tenant):
        assert tenant().count() == 0


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (b"hay 77 ", lambda api: api.get("m77")),
        (b"hay 77 ", lambda api: api.save()),
        (b"first words", lambda api: api.versions("a")),
        (b"well put", lambda api: api.feedback("a")),
        (b"text/plain", lambda api: api.artifacts()),
        (b"attached bytes", lambda api: api.download("k")),
    ],
)
def test_an_altered_row_is_never_returned(copy, text, read):
    data = copy("stopped")
    edit(data / STORE, lambda file: file.replace(text, text.upper()))
    with serving(data) as (_, tenant):
        with refused("STORAGE_CORRUPT", code="DATA_LOSS"):
            read(tenant())
        assert ids(tenant().get("m78")) == ["m78"]
        tenant("other").upsert(memory("fresh"))
        assert ids(tenant("other").search("text")) == ["fresh"]


def test_a_snapshot_replaces_a_tenant_with_an_altered_row(copy):
    data = copy("stopped")
    with serving(data) as (_, tenant):
        saved, held = tenant().save(), tenant().export()
    edit(data / STORE, lambda file: file.replace(b"hay 77 ", b"HAY 77 "))
    with serving(data) as (_, tenant):
        tenant().restore(saved, replace=True)
        assert tenant().export() == held


def test_a_damaged_space_does_not_keep_another_from_being_swept(copy):
    data = copy("stopped")
    with serving(data) as (_, tenant):
        soon = {"seconds": int(time.time()) + 2}
        for name, content in (("a", "to be altered"), ("b", "sound")):
            tenant(name).upsert(memory("m", content, expire_time=soon))
    edit(data / STORE, lambda file: file.replace(b"to be altered", b"TO BE ALTERED"))
    with serving(data) as (server, tenant):
        eventually(lambda: not tenant("b").count())
        server.engine.janitor.sweep()
        with server.engine.store.read("b") as reader:
            assert reader.count(reader.space("default")) == 0


def test_a_large_store_is_checked_while_it_is_served(copy, monkeypatch):
    monkeypatch.setattr(sqlite, "_LARGEST_CHECKED_FIRST", 0)
    data = copy("stopped")
    run_sql(data / STORE, "DELETE FROM memories WHERE key & 255 = 7")
    with serving(data) as (server, tenant):
        eventually(lambda: server.engine.store._checker.is_damaged)
        for call in (tenant().list, lambda: tenant().upsert(memory("a"))):
            with refused("STORAGE_CORRUPT", code="DATA_LOSS"):
                call()


def test_random_damage_is_reported_or_harmless(copy, originals, rounds, seed):
    rng, outcomes = random.Random(seed), Counter()
    original = (originals[0] / "stopped" / STORE).read_bytes()
    used = [place for place, byte in enumerate(original) if byte]
    for _ in range(rounds(30)):
        data = copy("stopped")
        # A page's header says which rows it has.
        page = rng.randrange(len(original) // PAGE) * PAGE
        place = rng.choice([rng.choice(used), page + rng.randrange(16)])
        (data / STORE).write_bytes(flipped(original, place, 1 << rng.randrange(8)))
        try:
            with serving(data) as (_, tenant):
                assert seen(tenant()) == originals[1], place
            outcome = "harmless"
        except SetupError:
            outcome = "refused"
        except grpc.RpcError as error:
            outcome = error.code().name
        assert outcome in ("harmless", "refused", "DATA_LOSS"), place
        outcomes[outcome] += 1
    print(outcomes)
    assert outcomes["refused"] + outcomes["DATA_LOSS"] > outcomes["harmless"] / 4


def test_random_damage_to_the_index_files_changes_no_answer(copy, originals, rounds, seed, caplog):
    rng = random.Random(seed)
    with serving(copy("stopped")) as (_, tenant):
        nearest = tenant().search(vector=[1, 0], limit=1000)
    for _ in range(rounds(15)):
        data = copy("stopped")
        file = rng.choice(sorted(data.glob("index/*/*/*"), key=lambda path: path.suffix))
        if rng.random() < 0.2:
            file.unlink()
        else:
            edit(file, partial(mutated, rng))
        with serving(data) as (_, tenant):
            assert tenant().search(vector=[1, 0], limit=1000) == nearest
            assert seen(tenant()) == originals[1]
    assert "index checkpoint discarded" in caplog.text
