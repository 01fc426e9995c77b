import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from memoryd_server.indexes.qdrant import open_edge, optimiser
from memoryd_server.settings import Settings
from support.indexing import arrivals, record, space, step

TESTS = Path(__file__).parent.parent
WRITER = """
import itertools, sys
from pathlib import Path
from memoryd_server.indexes.qdrant import edge, open_edge
from memoryd_server.settings import Settings
from support.indexing import record, step

edge._UPKEEP_SECONDS = 0.02
index = open_edge(Settings(Path(sys.argv[1]), index="qdrant-edge"), "store")
for revision in itertools.count(1):
    first = revision * 10
    step(index, revision, [record(i) for i in range(first, first + 10)], removed=[first - 10])
    print(revision, flush=True)
"""
# Its optimiser is stuck in a call that holds the GIL, as Edge's does.
STUCK = """
import ctypes
from memoryd_server.indexes.qdrant import optimiser

optimiser._end_when_input_closes()
print(flush=True)
ctypes.PyDLL(None).sleep(120)
"""


@pytest.fixture
def reopen(tmp_path):
    return lambda store="store": closing(open_edge(Settings(tmp_path, index="qdrant-edge"), store))


def test_a_restart_keeps_the_index(reopen):
    with reopen() as index:
        step(index, 1, [record(0), record(1)])
    with reopen() as index:
        assert (index.position(space(1)), arrivals(index, 1)) == (1, [0, 1])


@pytest.mark.parametrize("revisions", [3, 40])
def test_after_kill_9_the_position_is_not_ahead_of_the_points(reopen, tmp_path, revisions):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE) as writer:
        for _ in range(revisions):
            assert writer.stdout.readline()
        writer.kill()
    with reopen() as index:
        position = index.position(space())
        newest = position * 10
        # The step after the position may be there in part.
        held = [i for i in arrivals(index, position) if i < newest + 10 and i != newest]
    assert position >= revisions
    assert held == [i for i in range(10, newest + 10) if i % 10]


def test_a_damaged_shard_is_started_afresh(reopen, tmp_path):
    with reopen() as index:
        step(index, 1, [record(0)])
    for path in tmp_path.rglob("segment.json"):
        path.write_text("damaged")
    with reopen() as index:
        assert index.position(space(1)) is None
        step(index, 1, [record(0)])
        assert arrivals(index, 1) == [0]


def test_another_stores_index_is_erased(reopen, tmp_path):
    with reopen("old") as index:
        step(index, 1, [record(0)])
    with reopen("new") as index:
        assert index.position(space(1)) is None
    assert [path.name for path in (tmp_path / "qdrant-edge").iterdir()] == ["new"]


def test_no_text_reaches_the_files(reopen, tmp_path):
    with reopen() as index:
        step(index, 1, [record(0, "zebrafish", tags=["zebrafish"], metadata={"zebrafish": 1})])
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    assert not any(b"zebrafish" in path.read_bytes() for path in files)


def test_reads_and_writes_go_on_during_an_optimisation(reopen, tmp_path, monkeypatch):
    run, copies = optimiser.run, []

    def meanwhile(copy, give_up):
        copies.append(copy)
        step(index, 2, [record(2)], removed=[0])
        assert arrivals(index, 2) == [1, 2]
        return run(copy, give_up)

    monkeypatch.setattr(optimiser, "run", meanwhile)
    with reopen() as index:
        step(index, 1, [record(0), record(1)])
        index.backend.shards[2].optimise(threading.Event())
        assert arrivals(index, 2) == [1, 2]
        assert [path for path in copies[0].parent.iterdir() if path.is_dir()] == copies
    with reopen() as index:
        assert arrivals(index, 2) == [1, 2]


def test_the_optimiser_ends_with_its_parent():
    # However a parent ends, its end of the pipe closes.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], start_new_session=True, **pipes) as child:
        child.stdout.readline()
        child.stdin.close()
        assert child.wait(60) == -9
