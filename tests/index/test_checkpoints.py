"""The embedded index's files: what a restart reads from them, and what they must not keep."""

import errno
import shutil
import stat
from contextlib import contextmanager

import numpy as np
import pytest

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import KEYWORD, ids, memory, where
from memoryd_server import factory
from memoryd_server.analysis import postings, terms, words
from memoryd_server.engine.follower import Follower
from memoryd_server.indexes.embedded import checkpoint, folders, scan, shelf, table, vectors
from memoryd_server.model.callers import Caller
from memoryd_server.model.vectors import unit
from memoryd_server.settings import Settings
from support.waiting import eventually

SIZE, NUMBERS = 1200, 32
VECTORS = np.random.default_rng(0).normal(size=(6000, NUMBERS)).astype(np.float32)


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """So that a small space has several blocks, codes and a mapped file."""
    monkeypatch.setattr(table, "_BLOCK_ROWS", 300)
    monkeypatch.setattr(vectors, "_LARGEST_IN_RAM", 40_000)
    monkeypatch.setattr(scan, "_EXACT_NUMBERS", 10_000)
    monkeypatch.setattr(scan, "_PICKED_NUMBERS", 1000)


@pytest.fixture
def builds(monkeypatch):
    """The tenants whose space was built from the store."""
    built, build = [], Follower._build

    def noted(self, space, untouched):
        built.append(space.tenant)
        build(self, space, untouched)

    monkeypatch.setattr(Follower, "_build", noted)
    return built


class Tenant:
    def __init__(self, engine, name="t"):
        self.engine, self.caller = engine, Caller(name)

    def write(self, rows):
        batch = [memory(str(r), f"all w{r}x", VECTORS[r].tolist(), {"n": r}) for r in rows]
        for start in range(0, len(batch), 100):
            request = pb.UpsertRequest(memories=batch[start : start + 100])
            self.engine.writes.upsert(self.caller, request).commit()

    def delete(self, *rows):
        self.engine.writes.delete(self.caller, pb.DeleteRequest(ids=map(str, rows)))

    def search(self, **fields):
        pages = self.engine.search.pages(self.caller, pb.SearchRequest(**fields))
        return [int(id) for page in pages for id in ids(page.hits)]

    def holds(self, rows):
        rows = sorted(rows)
        every = pb.DescribeRequest(filter=where("metadata.n", gte=0))
        assert self.engine.reads.describe(self.caller, every).count == len(rows)
        for row in rows[:: len(rows) // 12] + rows[-1:]:
            assert self.search(vector=VECTORS[row].tolist(), limit=1) == [row]
            assert self.search(query=f"w{row}x", mode=KEYWORD) == [row]
        found = self.engine.verification.verify(self.caller, admin.VerifyIndexRequest())
        assert found == admin.VerifyIndexResponse(memory_count=len(rows))


@contextmanager
def opened(data, **settings):
    with factory.engine(Settings(data, embedder="none", **settings)) as engine:
        yield Tenant(engine)


@pytest.fixture
def data(tmp_path):
    """A data folder whose server has stopped."""
    (folder := tmp_path / "data").mkdir()
    with opened(folder) as tenant:
        tenant.write(range(SIZE))
        tenant.holds(range(SIZE))
    return folder


def files(data, pattern="*"):
    return sorted((data / "index").glob(f"*/*/{pattern}"))


def traces(data, row):
    """What the index's files hold of a memory."""
    held = b""
    for file in files(data):
        try:
            held += file.read_bytes()
        except FileNotFoundError:
            return traces(data, row)
    signs = {
        "vector": unit(VECTORS[row]),
        "word": words.of_texts([f"w{row}x"])[0],
        "id": postings.hashes([terms.equal("id", str(row))]),
        "content": postings.hashes([terms.equal("content", f"all w{row}x")]),
    }
    return {name for name, sign in signs.items() if sign.tobytes() in held}


@contextmanager
def unseen_by_the_index(data):
    """Leaves the folder as a crash would, just after these writes were committed."""
    shutil.move(data / "index", data / "aside")
    with opened(data) as tenant:
        yield tenant
    shutil.rmtree(data / "index", ignore_errors=True)
    shutil.move(data / "aside", data / "index")


def test_a_restart_reads_the_checkpoint_and_then_the_log(data, builds):
    with unseen_by_the_index(data) as tenant:
        tenant.write(range(SIZE, SIZE + 50))
        tenant.delete(0, 700)
    builds.clear()
    for _ in range(2):
        with opened(data) as tenant:
            assert tenant.engine.follower.usage() == (0, 0)
            tenant.holds({*range(SIZE + 50)} - {0, 700})
    assert builds == []


def test_files_are_private(data):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in files(data)}
    assert modes == {0o600}
    for folder in files(data)[0].parents[:3]:
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_checkpoint_writes_only_the_blocks_that_changed(data):
    before = set(files(data, "*.block"))
    with opened(data) as tenant:
        tenant.delete(5)
        tenant.holds({*range(SIZE)} - {5})
    assert len(before) == 4
    assert len(before - set(files(data, "*.block"))) == 1


def flip(file, share):
    held = bytearray(file.read_bytes())
    held[int(min(len(held), SIZE * NUMBERS * 4) * share)] ^= 4
    file.write_bytes(held)


DAMAGE = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 3]),
    "first byte": lambda file: flip(file, 0),
    "middle byte": lambda file: flip(file, 0.5),
    "last byte": lambda file: flip(file, 0.999999),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["manifest", "*.block", "*.vectors"])
def test_damage_leads_to_a_logged_rebuild(data, builds, pattern, damage, caplog):
    DAMAGE[damage](files(data, pattern)[0])
    builds.clear()
    with opened(data) as tenant:
        tenant.holds(range(SIZE))
    assert builds == ["t"]
    assert "index checkpoint discarded" in caplog.text


def test_a_newer_format_is_not_read(data, monkeypatch, caplog):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with opened(data) as tenant:
        tenant.holds(range(SIZE))
    assert "has format version" in caplog.text


def test_another_stores_files_are_not_read(data, tmp_path, caplog):
    with opened(tmp_path) as tenant:
        tenant.write(range(SIZE, 2 * SIZE))
    shutil.rmtree(tmp_path / "index", ignore_errors=True)
    shutil.copytree(data / "index", tmp_path / "index")
    with opened(tmp_path) as tenant:
        tenant.holds(range(SIZE, 2 * SIZE))
    assert "another store" in caplog.text


@pytest.mark.parametrize("writes_since", [0, 1, 2])
def test_files_from_after_the_stores_backup_are_not_read(data, tmp_path, writes_since, caplog):
    """Even once the store has come to the same revision by other writes."""
    shutil.copy(data / "memoryd.sqlite", tmp_path / "backup")
    with opened(data) as tenant:
        tenant.delete(7)
        tenant.holds({*range(SIZE)} - {7})
    shutil.copy(tmp_path / "backup", data / "memoryd.sqlite")
    with unseen_by_the_index(data) as tenant:
        for row in range(writes_since):
            tenant.write([SIZE + row])
    with opened(data) as tenant:
        tenant.holds(range(SIZE + writes_since))
    assert "not of the store's history" in caplog.text


def test_a_deleted_memory_leaves_the_files_of_a_space_that_was_not_loaded(data):
    assert traces(data, 400) == {"vector", "word", "id", "content"}
    with opened(data) as tenant:
        tenant.delete(400)
        eventually(lambda: not traces(data, 400))
    assert len(traces(data, 401)) == 4


def test_a_memory_deleted_just_before_a_crash_leaves_the_files_unasked(data):
    with unseen_by_the_index(data) as tenant:
        tenant.delete(400)
    assert traces(data, 400)
    with opened(data) as tenant:
        tenant.engine.janitor.follow()
        eventually(lambda: not traces(data, 400))


def test_a_dropped_space_leaves_no_files(data):
    drop = admin.DropSpaceRequest(space="default")
    shutil.copytree(data, other := data.with_name("other"))
    with opened(other) as tenant:
        tenant.engine.spaces.drop(tenant.caller, drop)
        assert files(other) == []
    with unseen_by_the_index(data) as tenant:
        tenant.engine.spaces.drop(tenant.caller, drop)
    with opened(data) as tenant:
        tenant.engine.janitor.tidy()
        assert files(data) == []


@pytest.mark.parametrize("step", ["write_block", "publish", "wipe", "finish"])
def test_a_crash_at_any_step_of_a_checkpoint_is_harmless(data, builds, monkeypatch, step):
    owner, crashed = vectors.Vectors if step == "wipe" else checkpoint, data.with_name("crashed")
    go_on = getattr(owner, step)

    def crash(*arguments):
        if not crashed.exists():
            shutil.copytree(data / "index", crashed)
        return go_on(*arguments)

    with opened(data) as tenant, monkeypatch.context() as patch:
        tenant.holds(range(SIZE))
        patch.setattr(owner, step, crash)
        tenant.delete(400)
        eventually(lambda: not traces(data, 400))
    shutil.rmtree(data / "index")
    crashed.rename(data / "index")
    builds.clear()
    with opened(data) as tenant:
        tenant.engine.janitor.follow()
        eventually(lambda: not traces(data, 400))
        tenant.holds({*range(SIZE)} - {400})
    assert builds == []


def test_a_full_disk_costs_the_checkpoint_and_nothing_else(data, builds, monkeypatch):
    monkeypatch.setattr(shelf, "_RETRY_SECONDS", 0.1)
    open_file = folders.SpaceFolder.open

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def full(self, name, mode):
        return refuse() if "w" in mode else open_file(self, name, mode)

    rows = {*range(2 * SIZE)} - {400}
    with opened(data) as tenant:
        with monkeypatch.context() as patch:
            patch.setattr(folders.SpaceFolder, "open", full)
            patch.setattr(vectors.Vectors, "flush", refuse)
            tenant.write(range(SIZE, 2 * SIZE))
            tenant.delete(400)
            tenant.holds(rows)
            eventually(lambda: not traces(data, 400))
        eventually(lambda: files(data, "manifest"))
    builds.clear()
    with opened(data) as tenant:
        tenant.holds(rows)
    assert builds == []


def test_a_compacted_space_keeps_nothing_of_its_old_files(data, builds):
    before, rows = set(files(data, "*.*")), range(SIZE // 2, SIZE + 200)
    with opened(data) as tenant:
        tenant.delete(*range(SIZE // 2))
        tenant.write(range(SIZE, SIZE + 200))
        eventually(lambda: not before & set(files(data)))
        tenant.holds(rows)
    builds.clear()
    with opened(data) as tenant:
        tenant.holds(rows)
    assert builds == []


def test_servers_that_share_a_folder_keep_apart_and_leave_no_spare_files(data):
    with opened(data) as first, opened(data) as second:
        second.holds(range(SIZE))
        first.holds(range(SIZE))
    assert len(files(data, "manifest")) == 2
    with opened(data):
        assert len(files(data, "manifest")) == 1


def test_the_in_memory_store_leaves_no_index_files(tmp_path):
    with opened(tmp_path, store="memory:") as tenant:
        tenant.write(range(SIZE))
        tenant.holds(range(SIZE))
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("each", [100, 400])
def test_ram_stays_within_the_bound_and_unloaded_spaces_still_answer(tmp_path, each):
    with opened(tmp_path, index_mib=1) as one:
        tenants = [Tenant(one.engine, f"t{number}") for number in range(6000 // each)]
        for number, tenant in enumerate(tenants):
            tenant.write(range(each * number, each * (number + 1)))
        for number, tenant in enumerate(tenants):
            tenant.holds(range(each * number, each * (number + 1)))
        follower = one.engine.follower
        eventually(lambda: follower.usage().resident_bytes <= 2**20 and not follower.backlog.lag())
        assert 0 < follower.usage().loaded_spaces < len(tenants)


def test_a_space_larger_than_the_bound_stays_loaded_beside_small_ones(tmp_path):
    with opened(tmp_path, index_mib=1) as large:
        large.write(range(6000))
        large.holds(range(6000))
        assert large.engine.follower.usage().resident_bytes > 2**20
        small = Tenant(large.engine, "small")
        small.write(range(20))
        small.holds(range(20))
        assert large.engine.follower.usage().loaded_spaces == 2


def test_the_janitor_loads_no_space_that_is_up_to_date(data):
    with opened(data) as tenant:
        for _ in range(2):
            tenant.engine.janitor.follow()
        tenant.engine.janitor.tidy()
        assert tenant.engine.follower.usage().loaded_spaces == 0
