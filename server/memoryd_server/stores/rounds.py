"""Lets many threads share the cost of one commit, or of one cut of the log."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from memoryd_server import pacing

J = TypeVar("J")


class Rounds(Generic[J]):
    """Jobs that come during a round wait for the next, which one of their threads runs for all."""

    def __init__(self, run: Callable[[list[J]], None]) -> None:
        self._run = run
        self._waiting: list[J] = []
        self._begun = self._ended = 0
        self._turn = threading.Condition(threading.Lock())

    def join(self, job: J) -> None:
        """Returns once the job's round is over. A round that raises does so in one thread only."""
        with self._turn:
            self._waiting.append(job)
            wanted = self._begun + 1
            if self._begun > self._ended:
                pacing.relax()
                self._turn.wait_for(lambda: self._ended >= min(self._begun, wanted))
                if self._ended >= wanted:
                    return
            jobs, self._waiting, self._begun = self._waiting, [], wanted
        try:
            self._run(jobs)
        finally:
            with self._turn:
                self._ended = wanted
                self._turn.notify_all()
