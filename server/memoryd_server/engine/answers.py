"""Holds long answers between the transaction that made them and a client that may be slow."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar, cast
from weakref import WeakValueDictionary

from google.protobuf.message import Message

from memoryd.v1 import error_pb2
from memoryd_server import limits, pacing
from memoryd_server.engine.spool import spool
from memoryd_server.errors import Failure
from memoryd_server.model.callers import Caller

M = TypeVar("M", bound=Message)

# Of all the answers of one tenant. The rest wait in files.
_RAM_BYTES = 32 * limits.MIB


class Answers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: Counter[str] = Counter()
        self._turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        # An answer may be collected, and so counted, on a thread that holds it.
        self._lock = threading.RLock()

    def hold(self, caller: Caller, responses: Iterable[M]) -> Iterator[M]:
        """Takes all the responses at once, and gives them back one at a time."""
        rest = iter(responses)
        first = list(islice(rest, 2))
        if len(first) < 2:
            return iter(first)
        held = self._holding(caller, type(first[0]), chain(iter(first), rest))
        # A generator that has begun cleans up even if nobody reads on.
        next(held)
        return cast(Iterator[M], held)

    def _holding(self, caller: Caller, kind: type[M], responses: Iterator[M]) -> Iterator[M | None]:
        kept: list[bytes] = []
        spooled: list[int] = []
        file, own = None, 0
        with ExitStack() as stack:
            stack.callback(lambda: self._count(caller.tenant, -own))
            for data in self._in_turn(caller.tenant, map(kind.SerializeToString, responses)):
                caller.check()
                own += len(data)
                held = self._count(caller.tenant, len(data))
                if held - own > limits.UNREAD_BYTES:
                    raise Failure(
                        error_pb2.ERROR_REASON_TOO_MANY_STREAMS,
                        f"the tenant is at its limit of {limits.UNREAD_BYTES:,} bytes in answers "
                        "that have not been read",
                    )
                if file or held > _RAM_BYTES:
                    file = file or stack.enter_context(spool(self._folder))
                    spooled.append(file.write(data))
                else:
                    kept.append(data)
            if file:
                file.seek(0)
            yield None
            yield from map(kind.FromString, chain(kept, map(file.read, spooled) if file else ()))

    def _in_turn(self, tenant: str, parts: Iterator[bytes]) -> Iterator[bytes]:
        """Making a part keeps the interpreter's lock busy, so a tenant makes one at a time."""
        with self._lock:
            turn = self._turns.setdefault(tenant, threading.Lock())
        while True:
            with pacing.holding(turn):
                part = next(parts, None)
            if part is None:
                return
            yield part

    def _count(self, tenant: str, size: int) -> int:
        with self._lock:
            self._held[tenant] += size
            return self._held[tenant] or self._held.pop(tenant)
