import secrets
from contextlib import ExitStack, closing

import pytest
from qdrant_client import QdrantClient, models

from memoryd_server.indexes.qdrant import LOCAL_MODE, open_edge, open_server
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.settings import Settings
from support.operating import QDRANT_URL, serving

URLS = {"local": LOCAL_MODE, "edge": "qdrant-edge"} | ({"server": QDRANT_URL} if QDRANT_URL else {})


def pytest_generate_tests(metafunc):
    """`url` is every way to run Qdrant, or with `admin` those that qdrant-client can reach."""
    if "url" in metafunc.fixturenames:
        names = [n for n in URLS if n != "edge" or "admin" not in metafunc.fixturenames]
        metafunc.parametrize("url", [URLS[name] for name in names], ids=names)


@pytest.fixture
def identity():
    return secrets.token_hex(8)


@pytest.fixture
def index(url, identity, tmp_path):
    opener = open_edge if url == "qdrant-edge" else open_server
    with closing(opener(Settings(tmp_path, index=url), identity)) as opened:
        yield opened


@pytest.fixture
def serve(tmp_path):
    """Starts a server in this process. Gives its index, a tenant on it, and the channel."""
    with ExitStack() as stack:

        def start(url):
            data = tmp_path / secrets.token_hex(4)
            server, tenant = stack.enter_context(serving(data, index=url))
            api = tenant("tenant")
            return server.engine.index, api, api.channel

        yield start


class Admin:
    """What an operator can do to an index's collection of vectors of size 2."""

    def __init__(self, client, name):
        self.client, self.name = client, name

    def backup(self):
        return self.client.scroll(self.name, limit=1000, with_vectors=True)[0]

    def restore(self, backup):
        self.client.delete(self.name, [point.id for point in self.backup()])
        points = [{"id": p.id, "vector": p.vector or {}, "payload": p.payload} for p in backup]
        self.client.upload_points(
            self.name, map(models.PointStruct.model_validate, points), wait=True
        )

    def lose(self):
        self.client.delete_collection(self.name)


@pytest.fixture
def admin(url):
    if url == LOCAL_MODE:
        yield lambda index: Admin(index.backend.client, index.backend.name(2))
        return
    host, _, port = Address.parse(url).target.rpartition(":")
    client = QdrantClient(
        host=host, grpc_port=int(port), prefer_grpc=True, timeout=60, check_compatibility=False
    )
    with closing(client):
        yield lambda index: Admin(client, index.backend.name(2))
