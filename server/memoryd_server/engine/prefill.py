"""Indexes a restore's large spaces while they are stored, instead of reading them back after."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from msgspec.structs import replace

from memoryd_server import pacing
from memoryd_server.engine.follower import Follower
from memoryd_server.model.records import Position, Record, Space
from memoryd_server.ports.index import Index

# A space whose first block is smaller is built in no time from the store.
_FEW_BYTES = 1 << 20
# They stay in RAM until the restore ends.
_MOST_SPACES = 4
_MOST_WAITING = 3


class Prefill:
    """Memories are indexed with the revision that the restore is expected to get.

    If another write takes that, or the restore fails, the work is thrown away.
    """

    def __init__(self, follower: Follower, index: Index, revision: int) -> None:
        self._follower, self._index, self._revision = follower, index, revision
        self._spaces: dict[int, Space] = {}
        self._waiting: deque[Future[None]] = deque()
        self._held = ExitStack()
        self._worker = ThreadPoolExecutor(1, "prefill")
        self._sound = False

    def __enter__(self) -> Self:
        return self

    def add(self, space: Space, records: Sequence[Record]) -> None:
        """They have been stored, and are in order of key."""
        if space.number not in self._spaces:
            if not self._is_worth_it(space, records):
                return
            self._held.enter_context(self._follower.reserving(space))
            self._spaces[space.number] = space
        for record in records:
            record.memory.revision = self._revision
        work = self._worker.submit(self._index.apply, space, self._revision, records, ())
        self._waiting.append(work)
        self.wait(0 if pacing.crowded() else _MOST_WAITING)

    def _is_worth_it(self, space: Space, records: Sequence[Record]) -> bool:
        """Never for a shared index, where replicas would take an unnamed space for a stray."""
        if not self._index.residence or len(self._spaces) == _MOST_SPACES:
            return False
        first = records[0].key == space.keys.start
        return first and sum(record.memory.ByteSize() for record in records) > _FEW_BYTES

    def wait(self, left: int = 0) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()

    def published(self, revision: int) -> None:
        self._sound = revision == self._revision

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown(cancel_futures=True)
        with self._held:
            for space in self._spaces.values():
                if self._sound:
                    published = replace(space, revision=self._revision)
                    self._index.extend(published, Position(0, space.stamp))
                    self._index.advance(published, self._revision)
                else:
                    self._index.drop(space.number)
