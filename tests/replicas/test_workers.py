import os
import queue
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from memoryd.v1.memory_service_pb2 import UpsertRequest
from memoryd_conformance.api import KEYWORD, Api, ids, memory
from memoryd_conformance.process import ServerProcess, connect
from support.operating import command
from support.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="--workers needs Linux")


@pytest.fixture
def server(tmp_path):
    with ServerProcess(tmp_path / "data", "--workers", 2, "--embedder", "none") as running:
        yield running


def clients_of_each_worker(server):
    """Each worker's process id, with the number of clients that are connected to it."""
    port = int(server.address.rpartition(":")[2])
    pid = server.process.pid
    found = {}
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        files = set()
        for link in Path(f"/proc/{child}/fd").iterdir():
            with suppress(FileNotFoundError):
                files.add(str(link.readlink()))
        tables = "".join(table.read_text() for table in Path(f"/proc/{child}/net").glob("tcp*"))
        rows = map(str.split, tables.splitlines())
        ours = [r for r in rows if r[1].endswith(f":{port:04X}") and f"socket:[{r[9]}]" in files]
        if ours:
            found[int(child)] = len(ours) - 1
    return found


def running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_a_write_through_one_worker_is_fresh_on_the_others(server):
    with ExitStack() as stack:
        apis = []

        def reach_another():
            apis.append(Api(stack.enter_context(connect(server)), "tenant"))
            apis[-1].count()
            return all(clients_of_each_worker(server).values())

        eventually(reach_another)
        assert len(clients_of_each_worker(server)) == 2
        for n in range(20):
            apis[n % len(apis)].upsert(memory("one", f"word{n}"))
            for api in apis:
                assert ids(api.search(f"word{n}", mode=KEYWORD)) == ["one"]


def test_a_second_server_on_the_port_is_refused_and_sigterm_lets_open_calls_finish(
    server, tmp_path
):
    for workers in (1, 2):
        flags = ("--listen", server.address, "--data", tmp_path / "other", "--embedder", "none")
        assert "cannot listen" in command("serve", *flags, "--workers", workers, status=1)

    workers, requests = clients_of_each_worker(server), queue.SimpleQueue()
    with connect(server) as channel:
        responses = Api(channel, "tenant").stream(iter(requests.get, None))
        requests.put(UpsertRequest(memories=[memory("before")]))
        next(responses)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.log.count("draining") == 2)
        requests.put(UpsertRequest(memories=[memory("after")]))
        requests.put(None)
        assert [response.ids for response in responses] == [["after"]]
    assert server.process.wait() == 0
    assert not any(map(running, workers))


def test_workers_end_with_a_killed_parent_and_free_the_port(server):
    workers = clients_of_each_worker(server)
    assert len(workers) == 2
    server.kill()
    eventually(lambda: not any(map(running, workers)))
    host, _, port = server.address.rpartition(":")
    socket.create_server((host, int(port))).close()


def test_a_dead_worker_stops_the_server_for_its_supervisor_to_restart(server):
    first, second = clients_of_each_worker(server)
    os.kill(first, signal.SIGKILL)
    assert server.process.wait() == 1
    assert "a worker died" in server.log
    assert not running(second)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--store", "memory:"], "in-memory store"),
        (["--index", "qdrant-edge"], "one process only"),
    ],
)
def test_what_workers_cannot_share_is_refused(tmp_path, flags, reason):
    common = ("--listen", "127.0.0.1:0", "--data", tmp_path, "--embedder", "none", "--workers", 2)
    assert reason in command("serve", *common, *flags, status=1)
