"""Get and Describe."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.engine import history, matches, paging
from memoryd_server.engine.answers import Answers
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.engine.names import find_space
from memoryd_server.errors import check_count, invalid
from memoryd_server.model import times
from memoryd_server.model.batches import at_least_one, by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.model.scopes import EVERYWHERE, Subtrees
from memoryd_server.ports.store import Reader, Store

# Copying a message holds up every other thread, so it is kept well under the limit.
_MESSAGE_BYTES = limits.MIB


def live_count(reader: Reader, space: Space, now: int, reach: Subtrees = EVERYWHERE) -> int:
    expired = sum(reach.covers(record.memory.scope) for record in reader.expired(space, now))
    return sum(reader.count(space, root) for root in reach.roots) - expired


class Reads:
    def __init__(self, store: Store, follower: Follower, answers: Answers) -> None:
        self._store = store
        self._follower = follower
        self._answers = answers

    def get(self, caller: Caller, request: pb.GetRequest) -> Iterator[pb.GetResponse]:
        check_count("ids", len(request.ids), limits.BATCH_ITEMS)
        with self._store.read(caller.tenant) as reader:
            batches = by_bytes(_wanted(caller, reader, request), Memory.ByteSize, _MESSAGE_BYTES)
            pages = (pb.GetResponse(memories=batch) for batch in at_least_one(batches))
            return self._answers.hold(caller, pages)

    def describe(self, caller: Caller, request: pb.DescribeRequest) -> pb.DescribeResponse:
        selector = Selector(caller, request.filter, time.time_ns())
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
            if space is None:
                return pb.DescribeResponse()
            if selector.exact == EVERYTHING:
                ends = (
                    islice((r for r in records if selector.passing([r])), 1)
                    for records in (reader.oldest(space), reader.newest(space))
                )
                known = _created(chain(*ends))
                damaged = reader.by_keys(space, sorted(reader.left_out), salvage=True)
                known += _created(matches.checked(selector, damaged))
                return _summary(live_count(reader, space, selector.now), known)
        with matches.select_exactly(self._store, self._follower, space, selector) as found:
            keys, created = found.all()
        with self._store.read(caller.tenant) as reader:
            space, changed = changed_since(reader, space, space.revision)
            recent = _created(matches.passing(reader, space, selector, changed))
            unchanged = ~np.isin(keys, changed)
            keys, created = keys[unchanged], created[unchanged]
            outermost = {*keys[[created.argmin(), created.argmax()]].tolist()} if len(keys) else ()
            known = _created(reader.by_keys(space, sorted(outermost), salvage=True))
            return _summary(len(keys) + len(recent), known + recent)


def _wanted(caller: Caller, reader: Reader, request: pb.GetRequest) -> Iterator[Memory]:
    ids, now = list(dict.fromkeys(request.ids)), time.time_ns()
    space, (revision, moment) = find_space(reader, request.space), _as_of(reader, request)
    if space is None:
        return
    for record in caller.own(matches.in_order_of_ids(reader, space, ids)):
        memory: Memory | None = record.memory
        if times.expired(record.memory, now):
            continue
        if request.HasField("as_of"):
            memory = history.as_of(reader, space, record, revision, moment)
        if memory is not None and caller.reach.covers(memory.scope):
            yield paging.shown(memory, request.with_vectors)


def _as_of(reader: Reader, request: pb.GetRequest) -> tuple[int | None, int | None]:
    if request.HasField("as_of_time"):
        times.check("as_of_time", request.as_of_time)
        return None, times.nanos(request.as_of_time)
    if not request.HasField("as_of_revision"):
        return None, None
    latest = reader.revision()
    if not 0 <= request.as_of_revision <= latest:
        raise invalid("as_of_revision", f"must be from 0 to the tenant's revision, {latest}")
    return request.as_of_revision, None


def _created(records: Iterable[Record]) -> list[int]:
    return [times.nanos(record.memory.create_time) for record in records]


def _summary(count: int, created: list[int]) -> pb.DescribeResponse:
    if not created:
        return pb.DescribeResponse()
    return pb.DescribeResponse(
        count=count,
        oldest_time=times.timestamp(min(created)),
        newest_time=times.timestamp(max(created)),
    )
