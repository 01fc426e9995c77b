"""However many clients connect, the server can still open its own files."""

import socket
from contextlib import ExitStack, contextmanager, suppress

import pytest

from memoryd import Client
from memoryd_conformance.process import ServerProcess
from support.programs import program
from support.waiting import eventually

# HTTP/2's preface, and an empty SETTINGS frame.
GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


@contextmanager
def crowd(server, size):
    """Opens so many connections, and gives the number that the server has taken."""
    taken = 0
    with ExitStack() as lines:
        for _ in range(size):
            line = lines.enter_context(socket.create_connection(server.address.split(":"), 60))
            with suppress(ConnectionError):
                line.sendall(GREETING)
                taken += bool(line.recv(1))
        yield taken


@pytest.mark.parametrize(("soft", "hard", "most"), [(256, 256, 128), (128, 512, 256)])
def test_connections_get_half_of_what_the_system_allows(tmp_path, soft, hard, most):
    under = [program("prlimit"), f"--nofile={soft}:{hard}"]
    with (
        ServerProcess(tmp_path / "data", "--embedder", "none", under=under) as server,
        Client(server.address) as client,
    ):
        assert f'"max_connections":{most},' in server.log
        client.add("text")
        with crowd(server, hard + 10) as taken:
            assert taken == most - 1
            client.save_snapshot(tmp_path / "saved")

        def has_room_again():
            with crowd(server, most) as taken:
                return taken == most - 1

        eventually(has_room_again)
