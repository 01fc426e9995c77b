import subprocess
import sys
import textwrap
from contextlib import ExitStack

import pytest

import memoryd


@pytest.fixture
def spawn():
    """Starts a script, whose standard input stays open until the test closes it or ends."""
    with ExitStack() as stack:

        def start(script, *arguments):
            command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
            process = stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def central(client):
    """A plain client of the workers' centre."""
    return client


@pytest.fixture(params=["embedded", "qdrant-edge"])
def index(request):
    if request.param == "qdrant-edge":
        pytest.importorskip("qdrant_edge")
    return request.param


@pytest.fixture
def shards(tmp_path):
    return tmp_path / "shards"


@pytest.fixture
def nowhere(tmp_path_factory):
    """The address of a centre that is down."""
    return f"unix:{tmp_path_factory.mktemp('s')}/none"


@pytest.fixture
def open_worker(shards, server, tenant):
    """Its workers flush only when they are told to."""
    with ExitStack() as stack:

        def start(address=None, **options):
            defaults = {"tenant": tenant, "embedder": "none", "flush_every": None, "timeout": 60}
            client = memoryd.local_first(shards, address or server.address, **defaults | options)
            return stack.enter_context(client)

        yield start


@pytest.fixture
def worker(open_worker):
    return open_worker()
