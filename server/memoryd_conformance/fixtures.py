"""The suite's fixtures. They build on one named `backend`, which its user supplies."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from memoryd_conformance.api import Api
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import factory
from memoryd_server.settings import Settings

__all__ = ["Backend", "api", "grpc_addr", "grpc_server", "other", "process", "server"]


@dataclass(frozen=True)
class Backend:
    """Each function is called for each new server, and gives the URL of an empty store or index."""

    store: Callable[[], str] = lambda: "sqlite"
    index: Callable[[], str] = lambda: "embedded"
    # Whether the store outlives its process.
    durable: bool = True


@pytest.fixture(scope="module")
def server(backend, tmp_path_factory):
    """From the factory that `memoryd serve` uses, with the default embedder."""
    settings = Settings(
        tmp_path_factory.mktemp("data"),
        listen="127.0.0.1:0",
        store=backend.store(),
        index=backend.index(),
        drain_seconds=0,
    )
    with factory.data_folder(settings), factory.server(settings) as running:
        yield running


# pytest-grpc's own server would have one worker, and none of our options.
@pytest.fixture(scope="module")
def grpc_server(server):
    return server.grpc


@pytest.fixture(scope="module")
def grpc_addr(server):
    return server.address


@pytest.fixture
def api(grpc_channel):
    """An empty tenant."""
    return Api(grpc_channel, uuid.uuid4().hex)


@pytest.fixture
def other(grpc_channel):
    """A second empty tenant."""
    return Api(grpc_channel, uuid.uuid4().hex)


@pytest.fixture
def process(backend, tmp_path):
    """A real server process without an embedder, and a tenant on it."""
    flags = ("--store", backend.store(), "--index", backend.index(), "--embedder", "none")
    with (
        ServerProcess(tmp_path / "data", *flags) as running,
        connect(running) as channel,
    ):
        yield running, Api(channel, "tenant")
