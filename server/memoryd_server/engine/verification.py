"""Compares the index with the store, while writes go on."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from memoryd.v1 import admin_service_pb2 as pb
from memoryd_server.analysis import query
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.engine.names import find_space
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Space
from memoryd_server.ports.index import KeyArray
from memoryd_server.ports.store import Store

_STORED = np.dtype([("revision", np.int64), ("key", np.int64)])
_READ_AT_ONCE = 4096
# A selection may hold up the space's searches, so each asks about few.
_ASKED_KEYS = 4096
_ASKED_REVISIONS = 64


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
            found.repaired = not _differs(self._compare(space, caller))
        return found

    def _compare(self, space: Space, caller: Caller) -> pb.VerifyIndexResponse:
        indexed = self._keys(space, query.EVERYTHING)
        stored = np.concatenate(list(self._stored(space, caller)))
        held = np.isin(stored["key"], indexed)
        current = [indexed[:0]]
        for question in _questions(stored[held]):
            caller.check()
            current.append(self._keys(space, question))
        with self._store.read(space.tenant) as reader:
            _, changed = changed_since(reader, space, space.revision)

        def count(keys: KeyArray) -> int:
            """Index and store were read at different moments, so a write excuses a difference."""
            return len(np.setdiff1d(keys, changed))

        return pb.VerifyIndexResponse(
            memory_count=len(stored),
            missing_count=count(stored["key"][~held]),
            stray_count=count(np.setdiff1d(indexed, stored["key"])),
            outdated_count=count(np.setdiff1d(stored["key"][held], np.concatenate(current))),
        )

    def _keys(self, space: Space, question: query.Query) -> KeyArray:
        with self._follower.select(space, question) as selection:
            return selection.all()[0]

    def _stored(self, space: Space, caller: Caller) -> Iterator[NDArray[np.void]]:
        start = 0
        while True:
            caller.check()
            with self._store.read(space.tenant) as reader:
                records = islice(reader.by_arrival(space, start), _READ_AT_ONCE)
                rows = [(record.memory.revision, record.key) for record in records]
            yield np.array(rows, _STORED)
            if len(rows) < _READ_AT_ONCE:
                return
            start = rows[-1][1] + 1


def _questions(stored: NDArray[np.void]) -> Iterator[query.Query]:
    """Queries that together select the keys which the index has at the store's revision."""
    stored.sort(order="revision")
    for start in range(0, len(stored), _ASKED_KEYS):
        parts = (
            query.all_of(
                query.Keys(tuple(key for _, key in rows)),
                query.Range("revision", revision, revision),
            )
            for revision, rows in groupby(stored[start:][:_ASKED_KEYS].tolist(), itemgetter(0))
        )
        while some := list(islice(parts, _ASKED_REVISIONS)):
            yield query.any_of(*some)


def _differs(found: pb.VerifyIndexResponse) -> bool:
    return bool(found.missing_count or found.stray_count or found.outdated_count)
