import uuid
from contextlib import closing

import pytest

from memoryd import Client
from memoryd_conformance.process import ServerProcess
from support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("data"), "--embedder", "none") as process:
        yield process


@pytest.fixture
def own_server(tmp_path):
    """A server that the test may kill."""
    with ServerProcess(tmp_path / "data", "--embedder", "none") as process:
        yield process


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture
def client(server, tenant):
    with Client(server.address, tenant=tenant) as client:
        yield client
