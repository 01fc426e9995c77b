"""Compares the index with the store, while writes go on."""

from contextlib import suppress

import numpy as np

from memoryd.v1 import admin_service_pb2 as pb
from memoryd_server.analysis import query
from memoryd_server.engine.follower import Follower, changed_since, current, first_batch
from memoryd_server.engine.names import find_space
from memoryd_server.errors import Unavailable
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Space
from memoryd_server.ports.index import KeyArray
from memoryd_server.ports.store import Store

# A comparison may hold up the space's searches, so each is of few.
_COMPARED_AT_ONCE = 512


class Verification:
    def __init__(self, store: Store, follower: Follower) -> None:
        self._store = store
        self._follower = follower

    def verify(self, caller: Caller, request: pb.VerifyIndexRequest) -> pb.VerifyIndexResponse:
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
        if space is None:
            return pb.VerifyIndexResponse()
        found = self._compare(space, caller)
        if request.repair and _differs(found):
            self._follower.forget(space.number)
            # A shared index may first have to notice the drop. Were the whole call repeated for
            # that, it would report that nothing had differed.
            with suppress(Unavailable):
                self._keys(space)
            found.repaired = not _differs(self._compare(space, caller))
        return found

    def _keys(self, space: Space) -> KeyArray:
        with self._follower.select(space, query.EVERYTHING) as selection:
            return selection.all()[0]

    def _compare(self, space: Space, caller: Caller) -> pb.VerifyIndexResponse:
        indexed = self._keys(space)
        batches, outdated, start = [indexed[:0]], [], 0
        while True:
            caller.check()
            with self._store.read(space.tenant) as reader:
                records = reader.by_arrival(current(reader, space), start, salvage=True)
                batch = first_batch(records, _COMPARED_AT_ONCE)
            if not batch:
                break
            batches.append(np.array([record.key for record in batch], np.int64))
            outdated += self._follower.differing(space, batch)
            start = batch[-1].key + 1
        with self._store.read(space.tenant) as reader:
            _, changed = changed_since(reader, space, space.revision)

        def count(keys: KeyArray) -> int:
            """Index and store were read at different moments, so a write excuses a difference."""
            return len(np.setdiff1d(keys, changed))

        stored = np.concatenate(batches)
        return pb.VerifyIndexResponse(
            memory_count=len(stored),
            missing_count=count(np.setdiff1d(stored, indexed)),
            stray_count=count(np.setdiff1d(indexed, stored)),
            outdated_count=count(np.array(outdated, np.int64)),
        )


def _differs(found: pb.VerifyIndexResponse) -> bool:
    return bool(found.missing_count or found.stray_count or found.outdated_count)
