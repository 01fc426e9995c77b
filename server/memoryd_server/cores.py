"""Keeps the threads that do short work on one core, while requests come thick and fast.

Only one of them can run Python at a time. Spread over cores, they pass the interpreter's lock
around whenever one lets go of it, and each request costs twice as much. Long work stays free.
"""

import ctypes
import math
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_TICK_SECONDS = 0.25
# In one tick.
_MANY_REQUESTS = 40
_LONG_WORK_SECONDS = 0.03


class _Plan(NamedTuple):
    cores: set[int]
    home: set[int]
    gathered: set[int]

    def apply(self, thread: int, away: bool = False) -> None:
        cores = self.cores
        if thread in self.gathered:
            cores = cores - self.home if away else self.home
        # The thread may have ended, or the cores been taken from the process.
        with suppress(OSError):
            os.sched_setaffinity(thread, cores)


_plan = _Plan(set(), set(), set())
_served: deque[int] = deque(maxlen=4096)
# By thread, its CPU time at the last busy tick.
_members: dict[int, float] = {}


def count() -> int:
    """How many this thread may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def note_request() -> None:
    """This thread has begun a short request."""
    _served.append(threading.get_native_id())


def enlist() -> None:
    """This thread mostly runs Python in short bursts, on behalf of requests."""
    _members[threading.get_native_id()] = 0


def enlist_poller() -> None:
    """This thread hands each request on, so all its work is short, however much there is."""
    _members[threading.get_native_id()] = math.inf


@contextmanager
def elsewhere() -> Iterator[None]:
    """Leaves the shared core to the other threads."""
    thread = threading.get_native_id()
    if thread not in _plan.gathered:
        yield
        return
    _plan.apply(thread, away=True)
    try:
        yield
    finally:
        _plan.apply(thread)


def _doing_short_work(serving: set[int]) -> set[int]:
    threads = set()
    for thread, before in list(_members.items()):
        try:
            # Linux's clock for a thread's CPU time. Asking pthreads is unsafe once it has ended.
            used = time.clock_gettime(~thread << 3 | 6)
        except OSError:
            del _members[thread]
            continue
        _members[thread] = max(used, before)
        if thread in serving or used - before < _LONG_WORK_SECONDS:
            threads.add(thread)
    return threads


def _planned(core: int) -> _Plan:
    """`core` is the caller's, which is free and has just woken: so an idle one, if there is any.

    That core is home until the next tick. So servers that share a machine soon part.
    """
    served = [_served.popleft() for _ in range(len(_served))]
    # The main thread is never gathered, so it shows what an operator allows.
    cores, home = os.sched_getaffinity(os.getpid()), {core}
    busy = len(served) >= _MANY_REQUESTS and cores > home
    return _Plan(cores, home, _doing_short_work(set(served)) if busy else set())


def _tend(stopping: threading.Event) -> None:
    global _plan
    own_core, visits, stopped = ctypes.CDLL(None).sched_getcpu, 0, False
    while not stopped:
        stopped = stopping.wait(_TICK_SECONDS)
        if stopped:
            _served.clear()
        _plan = _planned(own_core())
        # A new thread inherits its maker's cores, even during a visit. So the last is repeated.
        visits = 3 if _plan.gathered else max(visits - 1, 0)
        for task in Path("/proc/self/task").iterdir() if visits else ():
            _plan.apply(int(task.name))


@contextmanager
def gathering() -> Iterator[None]:
    """For a process that is the server's own. Only Linux lets threads choose their cores."""
    if sys.platform != "linux":
        yield
        return
    stopping = threading.Event()
    thread = threading.Thread(target=_tend, args=[stopping], name="cores")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
