"""Earlier versions of memories."""

import time
from collections.abc import Iterator
from itertools import chain

from memoryd.v1 import error_pb2
from memoryd.v1 import history_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.names import find_memory
from memoryd_server.errors import Failure, invalid, quoted
from memoryd_server.model import times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store


def no_longer_kept(what: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_NO_LONGER_KEPT, f"{what} is no longer kept")


def as_written(memory: Memory) -> Memory:
    """A copy without what use and time have done to it since."""
    version = Memory()
    version.CopyFrom(memory)
    usage.undo_decay(version)
    version.ClearField("usage")
    return version


def as_of(
    reader: Reader, space: Space, record: Record, revision: int | None, moment: int | None
) -> Memory | None:
    """The version at a revision, or else at a time. None if the memory did not exist yet."""
    memory = record.memory
    if revision is not None and memory.revision <= revision:
        return memory
    if moment is not None and times.nanos(memory.update_time) <= moment:
        return memory
    versions = reader.versions(space)
    if found := versions.as_of(record.key, revision, moment):
        return found
    first = versions.first(record.key) or memory
    if first.version > 1 or (moment is None and not first.revision):
        raise no_longer_kept(f"that version of {quoted(memory.id)}")
    return None


def numbered(reader: Reader, space: Space, record: Record, version: int) -> Memory:
    latest = record.memory.version
    if not 1 <= version <= latest:
        raise invalid("version", f"must be from 1 to the memory's latest, {latest}")
    if version == latest:
        return as_written(record.memory)
    found = next(reader.versions(space).newest(record.key, version + 1), None)
    if found is None:
        raise no_longer_kept(f"version {version}")
    return found


class History:
    def __init__(self, store: Store) -> None:
        self._store = store

    def page(self, caller: Caller, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
        size = paging.page_size(request.page_size, limits.PAGE_MEMORIES)
        with self._store.read(caller.tenant) as reader:
            space, record = find_memory(caller, reader, request.space, request.id, time.time_ns())
            tokens = paging.SpaceTokens(reader, space, request.page_token, "versions", record.key)
            below = tokens.read(request.page_token, int)
            versions: Iterator[Memory] = chain(
                [] if below else [record.memory],
                reader.versions(space).newest(record.key, below or record.memory.version),
            )
            own = (v for v in caller.attending(versions) if caller.reach.covers(v.scope))
            page, more = paging.first_memories(own, size, request.with_vectors)
        token = tokens.write(page[-1].version) if more else ""
        return pb.ListVersionsResponse(versions=page, next_page_token=token)
