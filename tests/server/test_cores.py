"""Short requests share one core while they are many, and no thread stays bound afterwards."""

import hashlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from memoryd_server import cores
from support.waiting import eventually

ALL = os.sched_getaffinity(0) if sys.platform == "linux" else set()
pytestmark = pytest.mark.skipif(len(ALL) < 2, reason="needs Linux and two cores")


@pytest.fixture(autouse=True)
def gathering(monkeypatch):
    monkeypatch.setattr(cores, "_MANY_REQUESTS", 1)
    monkeypatch.setattr(cores, "_TICK_SECONDS", 0.05)
    cores._served.clear()
    with cores.gathering():
        yield


def bound():
    """The names of the threads that may not use every core."""
    names = []
    for thread in threading.enumerate():
        with suppress(ProcessLookupError):
            if thread.native_id and os.sched_getaffinity(thread.native_id) != ALL:
                names.append(thread.name)
    return names


def test_threads_that_serve_are_bound_only_while_requests_come(api):
    def gathered():
        api.count()
        names = bound()
        assert not {"MainThread", "sentry", "cores"}.intersection(names)
        return any("_serve" in name for name in names) and any("call" in name for name in names)

    eventually(gathered)
    eventually(lambda: not bound())


def test_a_thread_that_a_bound_one_starts_is_set_free():
    def gathered():
        cores.note_request()
        return os.sched_getaffinity(0) != ALL

    with ThreadPoolExecutor(1, "", cores.enlist) as serving, ThreadPoolExecutor(1, "heir") as heir:
        eventually(lambda: serving.submit(gathered).result())
        serving.submit(heir.submit, int).result()
        eventually(lambda: not bound())


def test_work_without_the_interpreters_lock_leaves_the_shared_core():
    def leaves():
        cores.note_request()
        home = os.sched_getaffinity(0)
        with cores.elsewhere():
            return len(home) == 1 and os.sched_getaffinity(0) == ALL - home

    with ThreadPoolExecutor(1, "", cores.enlist) as serving:
        eventually(lambda: serving.submit(leaves).result())


def test_long_work_is_set_free_while_requests_go_on(monkeypatch):
    monkeypatch.setattr(cores, "_LONG_WORK_SECONDS", 0.001)
    block = bytes(1 << 22)

    def own_cores(work):
        serving.submit(cores.note_request).result()
        return other.submit(lambda: work() and os.sched_getaffinity(0)).result()

    with (
        ThreadPoolExecutor(1, "", cores.enlist) as serving,
        ThreadPoolExecutor(1, "", cores.enlist) as other,
    ):
        eventually(lambda: len(own_cores(lambda: True)) == 1)
        eventually(lambda: own_cores(lambda: hashlib.sha256(block)) == ALL and bound())
