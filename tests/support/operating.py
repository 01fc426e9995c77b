"""What an operator does: runs servers and commands."""

import os
import subprocess
from contextlib import contextmanager

from memoryd_conformance.api import Api
from memoryd_conformance.process import COMMAND, connect, environment
from memoryd_server import factory
from memoryd_server.settings import Settings

QDRANT_URL = os.environ.get("MEMORYD_TEST_QDRANT_URL")


@contextmanager
def serving(data, **settings):
    """A server in this process, and a function that gives a tenant on it."""
    settings = Settings(data, "127.0.0.1:0", drain_seconds=0, **{"embedder": "none", **settings})
    with factory.data_folder(settings), factory.server(settings) as server, connect(server) as line:
        yield server, lambda tenant="default": Api(line, tenant)


def start(*arguments, env=None):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=environment("AWS_") | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def command(*arguments, status=0, env=None):
    """All that `memoryd` prints."""
    process = start(*arguments, env=env)
    output, _ = process.communicate()
    assert process.returncode == status, output
    return output
