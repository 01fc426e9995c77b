"""Gives each tenant its share of the server: of open calls, of requests a second, and of work."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from memoryd.v1 import error_pb2
from memoryd_server import limits, pacing
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.interceptors.rules import Lane
from memoryd_server.model.keys import Role

T = TypeVar("T")

# For one tenant. Each open call holds a worker, but for a watch that sleeps.
_MOST_OPEN = {
    Lane.CALLS: limits.CALLS,
    Lane.STREAMS: limits.STREAMS,
    Lane.SEARCHES: limits.STREAMS,
    Lane.WATCHES: limits.WATCHES,
    Lane.REFLECTIONS: limits.REFLECTIONS,
}
MOST_CALLS = limits.BUSY_TENANTS * sum(_MOST_OPEN.values())

_CHECK_SECONDS = 0.05
_FEW_TENANTS = 1024


class _Share:
    def __init__(self, rate: int, concurrency: int) -> None:
        self.open = dict.fromkeys(Lane, 0)
        self._rate = rate
        # When its allowance of requests will be whole again. It holds a second's worth.
        self._rested_at = 0.0
        quick, few = threading.Semaphore(concurrency), concurrency // 4 or 1
        self.turns = {
            Lane.CALLS: quick,
            Lane.SEARCHES: quick,
            Lane.STREAMS: threading.Semaphore(few),
            Lane.WATCHES: threading.Semaphore(few),
        }
        # Writers wait for each other, which must not keep the tenant's readers out.
        self.writers_turns = threading.Semaphore(concurrency)

    @property
    def unused(self) -> bool:
        return not any(self.open.values()) and self._rested_at < time.monotonic()

    def count_request(self) -> None:
        now = time.monotonic()
        rested_at = max(self._rested_at, now) + 1 / self._rate
        if rested_at > now + 1:
            raise Failure(
                error_pb2.ERROR_REASON_RATE_LIMITED,
                f"the tenant is over its limit of {self._rate:,} requests a second. "
                "Send fewer and larger ones, or raise --tenant-rate.",
            )
        self._rested_at = rested_at


class Shares:
    def __init__(self, rate: int, concurrency: int) -> None:
        self._new_share = partial(_Share, rate, concurrency)
        self._shares: dict[str, _Share] = {}
        self._forget_at = _FEW_TENANTS
        self._open: Counter[Lane] = Counter()
        self._lock = threading.Lock()

    def admission(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        lane = _lane(call)
        with self._lock:
            share = self._share(call.caller.tenant)
            self._check_room(share, lane)
            share.open[lane] += 1
            self._open[lane] += 1
        try:
            if not call.method.one_by_one:
                # An upload cannot go on from the middle, so it counts once.
                share.count_request()
            elif lane is not Lane.REFLECTIONS:
                call.on_request.append(lambda _: share.count_request())
            if lane is Lane.SEARCHES:
                call.on_request.append(lambda _: pacing.hurry())
                for response in proceed(call):
                    yield response
                    pacing.relax()
            else:
                if lane is Lane.CALLS:
                    pacing.hurry()
                yield from proceed(call)
        finally:
            pacing.relax()
            with self._lock:
                share.open[lane] -= 1
                self._open[lane] -= 1

    def _share(self, tenant: str) -> _Share:
        if tenant not in self._shares:
            if len(self._shares) >= self._forget_at:
                self._shares = {name: s for name, s in self._shares.items() if not s.unused}
                self._forget_at = _FEW_TENANTS + 2 * len(self._shares)
            self._shares[tenant] = self._new_share()
        return self._shares[tenant]

    def _check_room(self, share: _Share, lane: Lane) -> None:
        """No tenant takes more than it leaves, so a few cannot use up the server's room."""
        most, room = _MOST_OPEN[lane], limits.BUSY_TENANTS * _MOST_OPEN[lane]
        if share.open[lane] >= most:
            message = f"the tenant is at its limit of {most} open {lane.value}"
        elif share.open[lane] >= room - self._open[lane]:
            message = f"the server is near its limit of {room:,} open {lane.value}"
        else:
            return
        raise Failure(error_pb2.ERROR_REASON_TOO_MANY_STREAMS, message)

    def turns(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        """Lies inside `admission`. No turn is held while the caller is waited for."""
        share, rule = self._shares[call.caller.tenant], call.method.rule
        turns = share.turns.get(_lane(call))
        if rule and rule.lane is Lane.CALLS and rule.role is not Role.read:
            turns = share.writers_turns
        if turns and call.method.streams_in:
            attempt = call.attempt
            call.attempt = lambda work: attempt(partial(_in_turn, call, turns, work))
        elif turns:
            call.request()
            return iter(partial(_in_turn, call, turns, partial(next, proceed(call), None)), None)
        return proceed(call)


def _lane(call: Call) -> Lane:
    assert call.method.rule
    return call.method.rule.lane


def _in_turn(call: Call, turns: threading.Semaphore, work: Callable[[], T]) -> T:
    while not turns.acquire(timeout=_CHECK_SECONDS):
        call.check()
    try:
        return work()
    finally:
        turns.release()
