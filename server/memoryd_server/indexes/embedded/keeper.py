"""Runs shelves' chores in the background when they fall due. It sleeps while none has any."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from memoryd_server import cores
from memoryd_server.indexes.embedded.shelf import Shelf
from memoryd_server.logs import log

# So that one space's long compaction holds up no other's erasure.
_WORKERS = 4


class Keeper:
    def __init__(self, chore: Callable[[Shelf], None]) -> None:
        self._chore = chore
        self._due: dict[Shelf, float] = {}
        self._running: set[Shelf] = set()
        self._bell = threading.Condition()
        self._stopping = False
        self._workers = ThreadPoolExecutor(_WORKERS, "index", cores.enlist)
        self._clock = threading.Thread(target=self._keep, name="index clock", daemon=True)
        self._clock.start()

    def mind(self, shelf: Shelf, at: float) -> None:
        if at < self._due.get(shelf, math.inf):
            with self._bell:
                self._due[shelf] = min(at, self._due.get(shelf, math.inf))
                self._bell.notify()

    def forget(self, shelf: Shelf) -> None:
        with self._bell:
            self._due.pop(shelf, None)

    def close(self) -> None:
        with self._bell:
            self._stopping = True
            self._bell.notify()
        self._clock.join()
        self._workers.shutdown(cancel_futures=True)

    def _keep(self) -> None:
        with self._bell:
            while not self._stopping:
                now, soonest = time.monotonic(), math.inf
                for shelf, at in list(self._due.items()):
                    if shelf in self._running:
                        continue
                    if at > now:
                        soonest = min(soonest, at)
                    else:
                        del self._due[shelf]
                        self._running.add(shelf)
                        self._workers.submit(self._run, shelf)
                self._bell.wait(None if soonest == math.inf else soonest - now)

    def _run(self, shelf: Shelf) -> None:
        try:
            self._chore(shelf)
        except Exception:
            log.exception("index upkeep failed", **shelf.label)
        with self._bell:
            self._running.discard(shelf)
            # A time that was noted during the chore did not allow for the rest after it.
            self._due.pop(shelf, None)
            if (at := shelf.due_at()) < math.inf:
                self._due[shelf] = at
            self._bell.notify()
