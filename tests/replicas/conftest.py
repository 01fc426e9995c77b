from contextlib import ExitStack

import pytest

from memoryd_conformance.process import ServerProcess
from memoryd_conformance.threads import together
from support import plugins
from support.operating import QDRANT_URL

INDEXES = {"embedded": "embedded"} | ({"qdrant-server": QDRANT_URL} if QDRANT_URL else {})


@pytest.fixture(params=INDEXES)
def replicas(request, postgres, tmp_path):
    """Two server processes that start at once on an empty database."""
    index = f"pausing:{INDEXES[request.param]}"
    flags = ("--store", postgres.new_database(), "--index", index, "--embedder", "none")
    env = plugins.install(tmp_path / "plugins")
    with ExitStack() as stack:
        servers = [ServerProcess(tmp_path / name, *flags, env=env) for name in "ab"]
        yield together(stack.enter_context, servers)
