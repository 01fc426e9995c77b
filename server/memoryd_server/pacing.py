"""Shares the interpreter's lock, which is one for the whole process, between short and long work.

A search lets go of that lock some thirty times. Beside busy threads, it waits each time to get it
back, and so takes many times as long. So long work stands still while a short request is served.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from typing import TypeVar

from memoryd_server import cores

T = TypeVar("T")

# A request counts as short for this long. After that it is long work like any other.
_SHORT_SECONDS = 0.008
# Long work stands still for half of its time at most, and may use this much in advance.
_MOST_CREDIT_SECONDS = 0.05
_CROWDED_SECONDS = 0.25
_BETWEEN_CHECKS = 64

# By thread: until when its request is short, and a lock that is held until it has been served.
_short: dict[int, tuple[float, threading.Lock]] = {}


class _Account(threading.local):
    # From when on the thread has worked for as long as it has stood still.
    even_at = 0.0


_account = _Account()
_crowded_until = 0.0


def crowded() -> bool:
    """Whether short requests have come lately. An import should then keep to one thread."""
    return time.monotonic() < _crowded_until


def hurry() -> None:
    """This thread serves a request that is likely to be short, until it calls `relax`."""
    global _crowded_until
    relax()
    cores.note_request()
    now, served = time.monotonic(), threading.Lock()
    served.acquire()
    _short[threading.get_ident()] = now + _SHORT_SECONDS, served
    _crowded_until = now + _CROWDED_SECONDS


def hurrying() -> bool:
    return threading.get_ident() in _short


def relax() -> None:
    if entry := _short.pop(threading.get_ident(), None):
        entry[1].release()


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """For a lock that long work may hold, which must not stand still for those who wait on it."""
    if not lock.acquire(blocking=False):
        relax()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def aside() -> AbstractContextManager[None]:
    """For long work without the interpreter's lock. Moving to another core pays only in company."""
    return cores.elsewhere() if len(_short) > 1 else nullcontext()


def give_way() -> None:
    """Any long loop calls this every millisecond or so."""
    if not _short:
        return
    started, own = time.monotonic(), _short.get(threading.get_ident())
    if (own and started < own[0]) or _account.even_at > started + 2 * _MOST_CREDIT_SECONDS:
        return
    for until, served in list(_short.values()):
        if (left := until - time.monotonic()) > 0 and served.acquire(timeout=left):
            served.release()
    _account.even_at = max(_account.even_at, started) + 2 * (time.monotonic() - started)


def paced(items: Iterable[T], check: Callable[[], None] = give_way) -> Iterator[T]:
    """The items, with a check after every few."""

    def runs(rest: Iterator[T]) -> Iterator[Iterable[T]]:
        yield islice(rest, _BETWEEN_CHECKS)
        for first in rest:
            check()
            yield chain([first], islice(rest, _BETWEEN_CHECKS))

    return chain.from_iterable(runs(iter(items)))


class SingleFile:
    """Lets threads through one at a time, unless the one inside takes long.

    Short work that never waits for anything is quicker so than when it trades the lock to and fro.
    """

    _SLOW_SECONDS = 0.003

    def __init__(self) -> None:
        # Held by the first in line. The others sleep until it is their turn to be first.
        self._line = threading.Lock()
        # From when on the last to enter counts as slow, and a lock that it holds until it leaves.
        self._inside = 0.0, threading.Lock()

    def run(self, work: Callable[[], T]) -> T:
        with (own := threading.Lock()):
            with self._line:
                slow_at, other = self._inside
                if (left := slow_at - time.monotonic()) > 0:
                    other.acquire(timeout=left)
                self._inside = time.monotonic() + self._SLOW_SECONDS, own
            return work()
