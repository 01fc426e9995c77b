from contextlib import ExitStack, contextmanager

import pytest

from history.databases import Postgres, Sqlite
from memoryd_conformance.api import Api
from memoryd_conformance.process import connect
from memoryd_server import adapters, factory
from memoryd_server.indexes.qdrant.index import QdrantIndex
from memoryd_server.settings import Settings


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return Sqlite(tmp_path)
    return Postgres(request.getfixturevalue("postgres"))


class Replica:
    def __init__(self, server, line):
        self.engine, self.address, self._line = server.engine, server.address, line

    def __call__(self, tenant="default"):
        return Api(self._line, tenant)


@pytest.fixture
def replica(database, tmp_path, monkeypatch):
    """Runs one more server on the database. All share one Qdrant, which outlasts each of them."""
    backends, open_index = [], adapters.open_index

    def shared(settings, store):
        if not settings.index.startswith("qdrant"):
            return open_index(settings, store)
        if not backends:
            backends.append(open_index(settings, store).backend)
            everything.callback(backends[0].close)
        index = QdrantIndex(backends[0], store.identity)
        index.close = lambda: None
        return index

    @contextmanager
    def run(**settings):
        usual = {"store": database.store, "embedder": "none", "drain_seconds": 0}
        settings = Settings(tmp_path, "127.0.0.1:0", **usual | settings)
        with factory.server(settings) as server, connect(server) as line:
            yield Replica(server, line)

    monkeypatch.setattr(adapters, "open_index", shared)
    with ExitStack() as everything:
        yield run
