"""Threads share rounds of work, and none returns before its own job is done."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memoryd_server.stores.rounds import Rounds
from support.waiting import eventually


def test_jobs_that_come_during_a_round_share_the_next():
    release, done = threading.Event(), []

    def run(jobs):
        done.append(sorted(jobs))
        release.wait()

    rounds = Rounds(run)
    with ThreadPoolExecutor(4) as pool:
        try:
            joined = [pool.submit(rounds.join, 0)]
            eventually(lambda: done)
            joined += [pool.submit(rounds.join, job) for job in (1, 2, 3)]
            eventually(lambda: len(rounds._waiting) == 3)
            assert not any(each.done() for each in joined)
        finally:
            release.set()
    assert done == [[0], [1, 2, 3]]


def test_each_job_is_done_once_and_before_its_thread_returns():
    done = []
    rounds = Rounds(done.extend)

    def join(job):
        rounds.join(job)
        return done.count(job)

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(join, range(2000))) == {1}


def test_a_round_that_fails_does_not_hold_up_the_next():
    done = []
    rounds = Rounds(lambda jobs: done.append(1 / jobs[0]))
    with pytest.raises(ZeroDivisionError):
        rounds.join(0)
    rounds.join(2)
    assert done == [0.5]
