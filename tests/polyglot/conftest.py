import pytest

from clients.drivers import LANGUAGES, Driver


def pytest_terminal_summary(terminalreporter, config):
    left_out = terminalreporter.stats.get("deselected", [])
    count = sum(1 for test in left_out if test.get_closest_marker("clients"))
    if count and config.option.markexpr != "clients":
        terminalreporter.write_line(
            f"Left out {count} tests of the Go, TypeScript, Java and Rust clients: "
            "`make test-clients` runs them."
        )


@pytest.fixture(params=LANGUAGES)
def driver(request):
    with Driver(request.param) as running:
        yield running
