import fcntl
import os
import signal
import socket
import stat
import struct
import sys
from pathlib import Path

import pytest

import memoryd
from support.waiting import eventually

USER = """
    import sys, memoryd
    client = memoryd.embedded(sys.argv[1], embedder="none")
    print(client.add("first", id=sys.argv[2]), flush=True)
    for line in sys.stdin:
        print(client.count(), flush=True)
"""


def embedded(path, **options):
    return memoryd.embedded(path, **{"embedder": "none", **options})


def is_served(path):
    with (path / "embedded" / "server").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def socket_of(client):
    return Path(client.address.removeprefix("unix:"))


def count_by(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline())


def test_memories_outlast_the_client_and_its_server_does_not(tmp_path):
    with embedded(tmp_path / "new" / "data") as client:
        client.add("aisle seat", id="seat")
        assert is_served(tmp_path / "new" / "data")
    assert not is_served(tmp_path / "new" / "data")
    client.close()
    with embedded(tmp_path / "new" / "data") as client:
        assert [hit.memory.id for hit in client.search("aisle")] == ["seat"]


@pytest.mark.parametrize("name", ["long" * 50, "a b%20?#é"])
def test_any_path_works_and_only_its_owner_can_reach_the_server(tmp_path, name):
    (tmp_path / name).mkdir(0o755)
    with embedded(tmp_path / name) as client:
        assert client.get(client.add("note")).content == "note"
        assert stat.S_IMODE(socket_of(client).parent.stat().st_mode) == 0o700
        assert not [path for path in (tmp_path / name).iterdir() if path.stat().st_mode & 0o077]
    assert not socket_of(client).parent.exists()


def test_processes_share_a_folder_whichever_of_them_ends_first(tmp_path, spawn):
    first = spawn(USER, tmp_path, "a")
    assert first.stdout.readline() == "a\n"
    second, third = spawn(USER, tmp_path, "b"), spawn(USER, tmp_path, "c")
    assert [second.stdout.readline(), third.stdout.readline()] == ["b\n", "c\n"]
    first.kill()
    first.wait()
    assert count_by(second) == 3
    second.stdin.close()
    assert second.wait() == 0
    assert count_by(third) == 3
    third.kill()
    eventually(lambda: not is_served(tmp_path))


def test_processes_may_start_together_and_one_may_die_as_it_starts_the_server(tmp_path, spawn):
    starter = spawn(USER, tmp_path, "lost")
    eventually((tmp_path / "embedded" / "log").exists)
    starter.kill()
    others = [spawn(USER, tmp_path, name) for name in "abc"]
    assert [each.stdout.readline() for each in others] == ["a\n", "b\n", "c\n"]
    assert len({count_by(each) for each in others}) == 1
    for each in others:
        each.kill()
    eventually(lambda: not is_served(tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the server by SO_PEERCRED")
def test_a_killed_server_is_started_again_with_all_that_it_acknowledged(tmp_path):
    with embedded(tmp_path, retry_for=60) as client, socket.socket(socket.AF_UNIX) as probe:
        client.add("kept", id="a")
        probe.connect(str(socket_of(client)))
        pid, _, _ = struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_served(tmp_path))
        assert client.get("a").content == "kept"
    assert not is_served(tmp_path)


def test_a_second_client_joins_with_the_running_settings_or_is_told_of_them(tmp_path):
    with embedded(tmp_path) as first:
        first.add("shared")
        with pytest.raises(memoryd.FailedPreconditionError, match="embedder 'none'"):
            embedded(tmp_path, embedder="openai:other")
        with memoryd.embedded(tmp_path) as second:
            assert second.count() == 1
        assert first.count() == 1
    assert not is_served(tmp_path)


def test_a_server_that_cannot_start_says_why(tmp_path, own_server):
    with pytest.raises(memoryd.FailedPreconditionError, match="another memoryd is using"):
        embedded(own_server.data)
    (tmp_path / "file").touch()
    with pytest.raises(memoryd.FailedPreconditionError, match="cannot use"):
        embedded(tmp_path / "file")


@pytest.mark.parametrize("function", [memoryd.embedded, memoryd.local_first])
def test_the_client_alone_says_what_to_install(tmp_path, monkeypatch, function):
    monkeypatch.setitem(sys.modules, "memoryd_server", None)
    with pytest.raises(ImportError, match="In a clone of memoryd, run"):
        function(tmp_path)
