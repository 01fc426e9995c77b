"""A worker's shard: an engine that holds the changes which the centre has not acknowledged.

Its default space has the written memories, and a second space has a tombstone for each deleted id.
An id in both was deleted and then written again. A change leaves once the centre has it, so a
flushed copy can hide nothing.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from operator import attrgetter

from memoryd.errors import BY_CODE, FailedPreconditionError, MemorydError, client_closed
from memoryd.v1.error_pb2 import ERROR_REASON_VECTOR_SIZE_MISMATCH
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.memory_service_pb2 import CommitRequest, Mutation, UpsertRequest
from memoryd_server import factory
from memoryd_server.engine import Engine, changes, edits
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.plans import Plan
from memoryd_server.errors import Failure, SetupError
from memoryd_server.interceptors.statuses import CODES, reason_name
from memoryd_server.local.folders import Folder
from memoryd_server.model import memories, times
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import DEFAULT_SPACE, Record
from memoryd_server.settings import Settings

TENANT = "local"
CALLER = Caller(TENANT)
WRITTEN, DELETED = DEFAULT_SPACE, "deleted"

_PAGE = 256


@dataclass(frozen=True)
class Change:
    space: str
    record: Record
    # Names this version of this record, whose payload is therefore the same at every attempt.
    request_id: str


class Shard:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        """Takes over the folder's lock, and releases it if the shard cannot be opened."""
        self.folder = folder
        # Whether the centre takes vectors of the size that the shard's space has settled on.
        self.size_accepted = False
        self._lock = threading.RLock()
        self._closed = False
        with ExitStack() as on_failure, _as_client_errors():
            on_failure.callback(folder.lock.release)
            self._parts = on_failure.enter_context(ExitStack())
            # Its janitor is not started: a sweep would drop an expired change before it is sent.
            self._engine = self._parts.enter_context(
                factory.engine(replace(settings, data=folder.path))
            )
            self.ids = {
                space: {change.record.memory.id for page in self.pages(space) for change in page}
                for space in (WRITTEN, DELETED)
            }
            on_failure.pop_all()

    @property
    def count(self) -> int:
        return sum(map(len, self.ids.values()))

    def covers(self, memory_id: str) -> bool:
        """Whether a change here hides the centre's memory of this id."""
        return any(memory_id in ids for ids in self.ids.values())

    def check_open(self) -> None:
        if self._closed:
            raise client_closed()

    @contextmanager
    def held(self) -> Iterator[Engine]:
        """Within the block, `ids` and the engine agree, and no other thread changes them."""
        with self._lock, _as_client_errors():
            self.check_open()
            yield self._engine

    def put(self, batch: Sequence[Memory], first_index: int, user: str) -> list[str]:
        for memory in batch:
            memory.id = memory.id or memories.new_id()
        ids = [memory.id for memory in batch]
        request = UpsertRequest(memories=batch, first_index=first_index)
        with self.held() as engine:
            try:
                # A put that changes nothing here must be sent: the centre's copy may have moved on.
                engine.writes.upsert(Caller(TENANT, user), request, anew=True).commit()
            except Failure as failure:
                size_is_open = not self.size_accepted and self.ids[WRITTEN] <= set(ids)
                if failure.reason != ERROR_REASON_VECTOR_SIZE_MISMATCH or not size_is_open:
                    raise
                self._start_over(request, user)
            self.ids[WRITTEN].update(ids)
        return ids

    def _start_over(self, request: UpsertRequest, user: str) -> None:
        """Puts a batch that replaces every written memory in a new space, of its own size."""

        def work(entry: Entry) -> None:
            space = entry.writer.space(WRITTEN)
            if space:
                entry.retire(space)
            changes.apply(entry, WRITTEN, plan, None)

        plan = Plan(Caller(TENANT, user), "memories", skip_invalid=False, first=request.first_index)
        plan.add(request.memories, edits.put, attrgetter("id"))
        plan.settle(None, Embedding(None), lambda _: ())
        self._engine.ledger.write(TENANT, work)

    def commit(self, mutations: Sequence[Mutation], user: str) -> None:
        """For mutations that leave each of their memories stored."""
        with self.held() as engine:
            done = engine.writes.commit(Caller(TENANT, user), CommitRequest(mutations=mutations))
            self.ids[WRITTEN].update(done.ids)

    def delete(self, ids: Sequence[str], user: str) -> None:
        def work(entry: Entry) -> None:
            _erase(entry, WRITTEN, ids)
            changes.apply(entry, DELETED, plan, None)

        with self.held() as engine:
            plan = Plan(Caller(TENANT, user), "ids", skip_invalid=False)
            # As for a put, a second delete is a new change.
            plan.add(ids, edits.delete, str)
            plan.add((Memory(id=each, content="-") for each in ids), edits.put, attrgetter("id"))
            plan.settle(None, Embedding(None), lambda _: ())
            engine.ledger.write(TENANT, work)
            self.ids[WRITTEN].difference_update(ids)
            self.ids[DELETED].update(ids)

    def pages(self, name: str) -> Iterator[list[Change]]:
        """A space's changes in order of arrival, up to the last that it has now."""
        with self.held() as engine, engine.store.read(TENANT) as reader:
            space = reader.space(name)
        start = 0
        while space:
            with self.held() as engine, engine.store.read(TENANT) as reader:
                records = takewhile(
                    lambda record: record.key < space.next_key, reader.by_arrival(space, start)
                )
                page = [self._change(name, record) for record in islice(records, _PAGE)]
            if not page:
                return
            yield page
            start = page[-1].record.key + 1

    def settle(self, name: str, done: Sequence[Change]) -> None:
        """Takes changes out, but for those whose memories were written again meanwhile."""
        sent = {change.record.key: change.request_id for change in done}

        def work(entry: Entry) -> list[str]:
            space = entry.writer.space(name)
            assert space
            stored = entry.writer.by_keys(space, sorted(sent))
            same = [r for r in stored if self._change(name, r).request_id == sent[r.key]]
            changes.erase(entry, space, [record.key for record in same])
            return [record.memory.id for record in same]

        if sent:
            with self.held() as engine:
                self.ids[name].difference_update(engine.ledger.write(TENANT, work))
                engine.janitor.tidy()

    def close(self) -> None:
        """The folder stays locked."""
        with self._lock:
            self._closed = True
            self._parts.close()

    def _change(self, name: str, record: Record) -> Change:
        # The time tells apart two copies of one folder, which give out the same revisions.
        version = f"{record.memory.revision}-{times.nanos(record.memory.update_time)}"
        return Change(name, record, f"{self._engine.store.identity}-{record.key}-{version}")


def _erase(entry: Entry, name: str, ids: Sequence[str]) -> None:
    if space := entry.writer.space(name):
        changes.erase(entry, space, sorted(r.key for r in entry.writer.by_ids(space, ids)))


@contextmanager
def _as_client_errors() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        kind = BY_CODE.get(CODES[failure.reason], MemorydError)
        raise kind(failure.message, reason_name(failure.reason)) from failure.__cause__
    except SetupError as error:
        raise FailedPreconditionError(str(error)) from None
