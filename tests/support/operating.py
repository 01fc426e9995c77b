"""What an operator does: runs servers and commands, and waits for things."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import grpc

from memoryd_conformance.api import Api
from memoryd_server import factory
from memoryd_server.settings import Settings

QDRANT_URL = os.environ.get("MEMORYD_TEST_QDRANT_URL")

_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    # Channels to one address would otherwise share a connection.
    ("grpc.use_local_subchannel_pool", 1),
]


def connect(server):
    return grpc.insecure_channel(server.address, _OPTIONS)


@contextmanager
def serving(data, **settings):
    """A server in this process, and a function that gives a tenant on it."""
    settings = Settings(data, "127.0.0.1:0", drain_seconds=0, **{"embedder": "none", **settings})
    with factory.data_folder(settings), factory.server(settings) as server, connect(server) as line:
        yield server, lambda tenant="default": Api(line, tenant)


def start(*arguments, env=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MEMORYD_", "AWS_"))}
    return subprocess.Popen(
        [sys.executable, "-m", "memoryd_server", *map(str, arguments)],
        env=inherited | (env or {}),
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


def until(condition):
    """The limit only ends a test that has failed."""
    give_up_at = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.02)
