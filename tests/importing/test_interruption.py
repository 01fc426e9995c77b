import json
import subprocess
import time
from collections import Counter

import pytest

from memoryd import Client
from memoryd_conformance.process import COMMAND, environment

# Without ids, and each twice. They fill more batches than an import keeps in flight.
CONTENTS = [f"row {n // 2} " + "word " * 60 for n in range(12_000)]
LINES = [json.dumps({"content": content}).encode() + b"\n" for content in CONTENTS]
MOST = b"".join(LINES[:10_000])
REST = b"".join(LINES[10_000:])


@pytest.fixture
def server(own_server):
    return own_server


@pytest.fixture
def client(server):
    with Client(server.address, retry_for=60) as client:
        yield client


@pytest.fixture
def start_import(server, tmp_path):
    """It reads a pipe, so that it cannot end before the test has given it the rest."""
    started = []

    def start():
        process = subprocess.Popen(
            [*COMMAND, "import", "-", "--server", server.address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=tmp_path,
            env=environment(),
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def feed_until_some_are_stored(process, client):
    process.stdin.write(MOST)
    process.stdin.flush()
    while not client.count():
        assert process.poll() is None
        time.sleep(0.01)


def assert_holds_exactly_the_rows(client):
    assert Counter(memory.content for memory in client.list()) == Counter(CONTENTS)


def test_an_import_that_is_killed_and_run_again_stores_each_row_once(start_import, server, client):
    first = start_import()
    feed_until_some_are_stored(first, client)
    first.kill()
    server.kill()
    server.start()
    assert 0 < client.count() < len(LINES)
    assert start_import().communicate(MOST + REST)[0] == b"Imported 12,000 memories.\n"
    assert_holds_exactly_the_rows(client)


def test_an_import_outlives_a_server_that_is_killed(start_import, server, client):
    process = start_import()
    feed_until_some_are_stored(process, client)
    server.kill()
    server.start()
    assert process.communicate(REST)[0] == b"Imported 12,000 memories.\n"
    assert_holds_exactly_the_rows(client)
