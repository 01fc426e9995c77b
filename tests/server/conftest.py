import pytest

from memoryd_conformance.api import Api
from memoryd_conformance.fixtures import *  # noqa: F403
from memoryd_conformance.fixtures import Backend
from memoryd_conformance.process import ServerProcess, connect


@pytest.fixture(scope="module")
def backend():
    return Backend()


@pytest.fixture
def running(tmp_path):
    """A server process without an embedder, and its default tenant."""
    with (
        ServerProcess(tmp_path / "data", "--embedder", "none", "--drain-seconds", 5) as server,
        connect(server) as channel,
    ):
        yield server, Api(channel, "default")
