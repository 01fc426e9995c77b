import uuid
import zlib

import pytest

import benchmarks.frameworks  # noqa: F401  Switches the frameworks' telemetry off.
from memoryd import Client
from memoryd_conformance.process import ServerProcess


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("data")) as process:
        yield process


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture
def client(server, tenant):
    with Client(server.address, tenant=tenant) as client:
        yield client


@pytest.fixture
def embed():
    """Counts words, so that texts are alike as far as they share them."""

    def vector(text):
        counts = [0.0] * 256
        for word in text.lower().split():
            counts[zlib.crc32(word.encode()) % len(counts)] += 1
        return counts

    return lambda texts: list(map(vector, texts))
