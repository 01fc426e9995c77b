"""Flushes a worker's own shard and those that it adopts, and keeps count of what is left."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from memoryd.blocking import Client
from memoryd.errors import MemorydError
from memoryd.memories import Memory, decode_memory
from memoryd_server.local.delivery import OUTAGES, deliver, log, revoke
from memoryd_server.local.folders import Folders
from memoryd_server.local.shard import DELETED, WRITTEN, Change, Shard
from memoryd_server.settings import Settings


@dataclass(frozen=True)
class Refusal:
    """A change that the centre would not take. `memory` is None for a delete."""

    id: str
    memory: Memory | None
    error: MemorydError


@dataclass(frozen=True)
class Backlog:
    """What the centre does not have yet. `count` includes the refusals."""

    count: int
    refusals: list[Refusal]
    # Why the last flush stopped early, if it did.
    outage: MemorydError | None


class Sync:
    def __init__(self, folders: Folders, settings: Settings) -> None:
        self._folders = folders
        self.own = _own_shard(folders, settings)
        # An adopted shard is only flushed, which takes neither its model nor its index.
        self._for_adopted = replace(settings, index=Settings.index, embedder="none", cache="none")
        self._adopted: list[Shard] = []
        self._damaged: set[Path] = set()
        # By request id, as of the last flush.
        self._refusals: dict[str, Refusal] = {}
        self._outage: MemorydError | None = None
        self._flushing = threading.Lock()

    @property
    def backlog(self) -> Backlog:
        count = sum(shard.count for shard in (*self._adopted, self.own))
        return Backlog(count, list(self._refusals.values()), self._outage)

    def flush(self, centre: Client, *, retry_refused: bool) -> None:
        with self._flushing:
            self.own.check_open()
            refusals: dict[str, Refusal] = {}
            try:
                self._adopt(centre)
                # The adopted changes come first, as the older ones.
                for shard in (*self._adopted, self.own):
                    self._flush(centre, shard, refusals, {} if retry_refused else self._refusals)
                self._refusals, self._outage = refusals, None
            except OUTAGES as error:
                self._refusals, self._outage = self._refusals | refusals, error
            for shard in [shard for shard in self._adopted if not shard.count]:
                self._adopted.remove(shard)
                self._release(shard)

    def discard(self, ids: set[str]) -> int:
        with self._flushing:
            doomed = {name for name, refusal in self._refusals.items() if refusal.id in ids}
            count = 0
            for shard in (*self._adopted, self.own):
                for space in (DELETED, WRITTEN):
                    for page in shard.pages(space):
                        found = [change for change in page if change.request_id in doomed]
                        shard.settle(space, found)
                        count += len(found)
            self._refusals = {k: v for k, v in self._refusals.items() if k not in doomed}
            return count

    def close(self) -> None:
        with self._flushing:
            for shard in (*self._adopted, self.own):
                self._release(shard)

    def _adopt(self, centre: Client) -> None:
        paths = [path for path in self._folders.abandoned() if path not in self._damaged]
        if not paths:
            return
        # While the centre is down they stay free, for workers that restart to take as their own.
        try:
            centre.get_many([])
        except OUTAGES:
            raise
        except MemorydError:
            pass
        for folder in filter(None, map(self._folders.adopt, paths)):
            try:
                self._adopted.append(Shard(folder, self._for_adopted))
            except MemorydError as error:
                self._damaged.add(folder.path)
                log.warning("cannot adopt the shard %s: %s", folder.path, error)

    def _flush(
        self, centre: Client, shard: Shard, refusals: dict[str, Refusal], known: dict[str, Refusal]
    ) -> None:
        """Adds to `refusals`, and does not send the `known` ones again."""
        for space in (DELETED, WRITTEN):
            for page in shard.pages(space):
                due = []
                for change in page:
                    if change.request_id in known:
                        refusals[change.request_id] = known[change.request_id]
                    # A memory waits for an earlier delete of its id, which would erase it.
                    elif space == DELETED or change.record.memory.id not in shard.ids[DELETED]:
                        due.append(change)
                shard.note_sending(due, partial(revoke, centre))
                outcome = deliver(centre, due)
                if any(change.record.memory.vector for change in outcome.acknowledged):
                    shard.size_accepted = True
                for change, error in outcome.refused:
                    if error.reason == "VECTOR_SIZE_MISMATCH":
                        shard.size_accepted = False
                    refusals[change.request_id] = self._refusal(change, error)
                shard.settle(space, outcome.acknowledged)
                if outcome.outage:
                    raise outcome.outage

    def _refusal(self, change: Change, error: MemorydError) -> Refusal:
        stored = change.record.memory
        if change.request_id not in self._refusals:
            log.warning("the centre refused a change to %r, which is kept: %s", stored.id, error)
        memory = None if change.space == DELETED else decode_memory(stored, with_vectors=True)
        return Refusal(stored.id, memory, error)

    def _release(self, shard: Shard) -> None:
        shard.close()
        if shard.count:
            shard.folder.lock.release()
        else:
            self._folders.remove(shard.folder)


def _own_shard(folders: Folders, settings: Settings) -> Shard:
    if left := folders.reclaim(settings.embedder):
        # A damaged one must not keep every worker from starting. Adoption will report it.
        with suppress(MemorydError):
            return Shard(left, settings)
    return Shard(folders.create(settings.embedder), settings)
