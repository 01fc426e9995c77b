"""Long work gives way to short requests, and neither can hold the other up for good."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from memoryd_server import pacing


@pytest.fixture
def other():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.mark.parametrize("count", [0, 1, 64, 65, 129, 1000])
def test_pacing_loses_no_item_and_checks_between_runs(count):
    checks = []
    assert list(pacing.paced(range(count), lambda: checks.append(1))) == list(range(count))
    assert len(checks) == count // 65


def test_long_work_stands_still_until_a_short_request_is_served(other, monkeypatch):
    monkeypatch.setattr(pacing, "_SHORT_SECONDS", 600)
    pacing.hurry()
    try:
        pacing.give_way()
        work = other.submit(pacing.give_way)
        assert not wait([work], 0.2).done
    finally:
        pacing.relax()
    work.result()
    # It has now stood still for more than its share, and goes on regardless.
    pacing.hurry()
    try:
        monkeypatch.setattr(pacing, "_MOST_CREDIT_SECONDS", -600)
        other.submit(pacing.give_way).result()
    finally:
        pacing.relax()


def test_a_request_that_takes_long_holds_up_nothing(other):
    single_file, inside, go_on = pacing.SingleFile(), threading.Event(), threading.Event()

    def slow():
        pacing.hurry()
        inside.set()
        go_on.wait()
        pacing.relax()

    work = other.submit(single_file.run, slow)
    try:
        inside.wait()
        pacing.give_way()
        assert single_file.run(lambda: "through") == "through"
        assert not work.done()
    finally:
        go_on.set()


def test_long_work_does_not_stand_still_for_a_request_that_waits_for_it(other, monkeypatch):
    monkeypatch.setattr(pacing, "_SHORT_SECONDS", 600)
    lock = threading.Lock()

    def long_work():
        pacing.give_way()
        lock.release()

    lock.acquire()
    pacing.hurry()
    work = other.submit(long_work)
    with pacing.holding(lock):
        work.result()
