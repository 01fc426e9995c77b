import subprocess
from contextlib import ExitStack, closing

import pytest

from memoryd_conformance.process import ServerProcess
from memoryd_conformance.threads import together
from support import plugins
from support.operating import QDRANT_URL
from support.postgres import Postgres

INDEXES = {"embedded": "embedded"} | ({"qdrant-server": QDRANT_URL} if QDRANT_URL else {})


class _Restartable(Postgres):
    def _run(self, name, *arguments):
        """Popen's `user` takes a full fork, which crashes while other threads are in gRPC."""
        user = ["runuser", "-u", self._user, "--"] if self._user else []
        command = [*user, self._programs / name, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=self._folder, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    with closing(_Restartable()) as server:
        yield server


@pytest.fixture(params=INDEXES)
def replicas(request, postgres, tmp_path):
    """Two server processes that start at once on an empty database."""
    index = f"pausing:{INDEXES[request.param]}"
    flags = ("--store", postgres.new_database(), "--index", index, "--embedder", "none")
    env = plugins.install(tmp_path / "plugins")
    with ExitStack() as stack:
        servers = [ServerProcess(tmp_path / name, *flags, env=env) for name in "ab"]
        yield together(stack.enter_context, servers)
