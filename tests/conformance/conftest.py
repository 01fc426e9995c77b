"""Every store with the embedded index, and every index with SQLite."""

import pytest

from memoryd_conformance.fixtures import Backend
from support.operating import QDRANT_URL

BACKENDS = {
    "sqlite": lambda _: Backend(),
    "memory": lambda _: Backend(store=lambda: "memory:", durable=False),
    "postgres": lambda request: Backend(store=request.getfixturevalue("postgres").new_database),
    "qdrant-local": lambda _: Backend(index=lambda: "qdrant://:memory:"),
    "qdrant-edge": lambda _: Backend(index=lambda: "qdrant-edge"),
}
if QDRANT_URL:
    BACKENDS["qdrant-server"] = lambda _: Backend(index=lambda: QDRANT_URL)


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return BACKENDS[request.param](request)
