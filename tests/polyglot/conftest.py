import uuid

import pytest

from clients.drivers import LANGUAGES, Driver
from memoryd_conformance.process import ServerProcess


def pytest_terminal_summary(terminalreporter, config):
    left_out = terminalreporter.stats.get("deselected", [])
    count = sum(1 for test in left_out if test.get_closest_marker("clients"))
    if count and config.option.markexpr != "clients":
        terminalreporter.write_line(
            f"Left out {count} tests of the Go, TypeScript, Java and Rust clients: "
            "`make test-clients` runs them."
        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("data"), "--embedder", "none") as process:
        yield process


@pytest.fixture
def tenant():
    return uuid.uuid4().hex


@pytest.fixture(params=LANGUAGES)
def driver(request):
    with Driver(request.param) as running:
        yield running
