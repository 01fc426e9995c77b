"""A server on a small filesystem of its own, which the test fills to the last byte."""

import random
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from memoryd_conformance.api import VECTOR, Api, edge, ids, memory, put, refused
from memoryd_conformance.process import ServerProcess, StartFailed, connect
from robustness.samples import furnish
from support.programs import free_port, program


class Disk:
    """A tmpfs that only a private mount namespace sees, so it ends with its last process."""

    def __init__(self, folder, holder):
        self.folder = folder
        self._ballast = Path(f"/proc/{holder.pid}/root{folder}/ballast")
        self.enter = ["nsenter", "-t", holder.pid, "-U", "-m", "--preserve-credentials"]

    def fill(self, but=0):
        with self._ballast.open("ab", buffering=0) as file:
            with pytest.raises(OSError, match="No space left"):
                file.writelines(iter(lambda: bytes(1 << 20), None))
            file.truncate(file.tell() - but)

    def free(self):
        self._ballast.unlink()

    def server(self, *wrappers):
        under = [*self.enter, *wrappers]
        return ServerProcess(self.folder / "data", "--embedder", "none", under=under)


@pytest.fixture
def disk(tmp_path):
    script = 'mount -t tmpfs -o size=96m small "$0" && echo mounted && exec cat'
    command = [program("unshare"), "-Urm", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system lets no user namespace mount a filesystem")
        yield Disk(tmp_path, holder)


def full():
    return refused("STORAGE_FULL", "disk is full", code="RESOURCE_EXHAUSTED")


def test_reads_go_on_while_the_disk_is_full_and_writes_after_it(disk):
    with disk.server() as server, connect(server) as line:
        api = Api(line, "default")
        furnish(api)
        saved, held = api.save(), api.everything()
        disk.fill()
        for write in (
            lambda: api.upsert(memory("d")),
            lambda: api.commit(put(memory("d")), request_id="again"),
            lambda: api.link(edge("b", "c")),
            lambda: api.rate("b"),
            lambda: api.upload("k"),
            lambda: api.delete("b"),
            lambda: api.drop_space("side"),
            lambda: api.restore(saved, replace=True),
            api.save,
        ):
            with full():
                write()
        assert api.everything() == held
        assert ids(api.search("second", limit=1)) == ["a"]

        server.kill()
        server.start()
        assert api.everything() == held
        assert ids(api.search("second", limit=1)) == ["a"]
        disk.free()
        api.commit(put(memory("d", "room again")), request_id="again")
        server.kill()
        server.start()
        assert ids(api.search("room", limit=1)) == ["d"]
        assert "Traceback" not in server.log


def test_an_import_that_fills_the_disk_keeps_what_was_acknowledged(disk, rounds, seed):
    rng, acknowledged = random.Random(seed), {}
    with disk.server() as server, connect(server) as line:
        api = Api(line, "default")

        def load(count):
            start = len(acknowledged)
            vectors = {f"m{start + n}": [rng.random() for _ in range(2048)] for n in range(count)}
            api.upsert(*(memory(id, "hay", vector) for id, vector in vectors.items()))
            acknowledged.update(vectors)

        def check():
            assert api.count() == len(acknowledged)
            assert set(ids(api.search("hay", limit=10_000))) == set(acknowledged)
            last, vector = next(reversed(acknowledged.items()))
            assert ids(api.search(vector=vector, mode=VECTOR, limit=1)) == [last]

        def load_until_refused():
            while True:
                load(50)

        # Enough for the index to keep its vectors in a file.
        for _ in range(12):
            load(100)
        for _ in range(min(rounds(1), 5)):
            disk.fill(but=rng.randrange(2 << 20))
            with full():
                load_until_refused()
            disk.fill()
            check()
            server.kill()
            server.start()
            check()
            disk.free()
            load(1)
            check()


def test_a_restore_or_upload_that_fills_the_disk_changes_nothing(disk):
    with disk.server() as server, connect(server) as line:
        api, other = Api(line, "default"), Api(line, "other")
        furnish(api)
        data = random.Random(0).randbytes(12 << 20)
        other.upload("large", data)
        saved, held = other.save(), api.everything()
        # Room for the temporary file, and for part of the rest.
        for write in (lambda: api.restore(saved, replace=True), lambda: api.upload("k", data)):
            server.stop()
            disk.fill(but=16 << 20)
            server.start()
            with full():
                write()
            assert api.everything() == held
            disk.free()
        api.restore(saved, replace=True)
        assert api.download("large") == data


def test_a_start_without_room_says_so(disk):
    server = disk.server()
    for is_first in (True, False):
        disk.fill()
        with pytest.raises(StartFailed, match=r"\Aerror: [^\n]*(full|No space)[^\n]*\n\Z"):
            server.start()
        disk.free()
        with server, connect(server) as line:
            assert Api(line, "default").count() == (not is_first)
            Api(line, "default").upsert(memory("a"))
            assert server.stop() == 0


def test_a_log_on_the_full_disk_fails_no_call(disk):
    server = disk.server("sh", "-c", f'exec "$@" 2>{disk.folder}/log', "sh")
    server.address = f"127.0.0.1:{free_port()}"
    server.launch()
    with ExitStack() as stack, connect(server) as line:
        stack.push(server)
        api = Api(line, "default")
        api.upsert(memory("a"))
        disk.fill()
        assert {api.count() for _ in range(300)} == {1}
