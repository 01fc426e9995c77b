"""A worker's shard: an engine that holds the changes which the centre has not acknowledged.

Its default space has the written memories, and a second space has a tombstone for each deleted id.
An id in both was deleted and then written again. A third space says which written memories were
updated, and how. A fourth has the request id of each change that may be on its way to the centre.
A change leaves once the centre has it, so a flushed copy can hide nothing.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from operator import attrgetter

from memoryd.errors import BY_CODE, FailedPreconditionError, MemorydError, client_closed
from memoryd.v1.error_pb2 import ERROR_REASON_VECTOR_SIZE_MISMATCH
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.memory_service_pb2 import Patch
from memoryd_server import factory
from memoryd_server.engine import Engine, changes, edits
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.plans import Plan
from memoryd_server.errors import Failure, SetupError
from memoryd_server.interceptors.statuses import CODES, reason_name
from memoryd_server.local.folders import Folder
from memoryd_server.local.updates import Update
from memoryd_server.model import memories, times
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import DEFAULT_SPACE, Record, sound
from memoryd_server.ports.store import Reader
from memoryd_server.settings import Settings

TENANT = "local"
CALLER = Caller(TENANT)
WRITTEN, DELETED, _UPDATED, _SENT = DEFAULT_SPACE, "deleted", "updated", "sent"

_PAGE = 256


@dataclass(frozen=True)
class Change:
    space: str
    record: Record
    # Names this version of this record, whose payload is therefore the same at every attempt.
    request_id: str
    update: Update | None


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

        def plan() -> Plan:
            plan = _plan(user, "memories", first_index)
            plan.add(map(copy, batch), edits.put, attrgetter("id"))
            return plan

        with self.held() as engine:
            with engine.store.read(TENANT) as reader:
                revision = reader.revision() + 1
                updates = {
                    id_: Update(u.scope, revision) for id_, u in _updates(reader, ids).items()
                }
            try:
                self._write(plan(), updates)
            except Failure as failure:
                size_is_open = not self.size_accepted and self.ids[WRITTEN] <= set(ids)
                if failure.reason != ERROR_REASON_VECTOR_SIZE_MISMATCH or not size_is_open:
                    raise
                self._write(plan(), updates, start_over=True)
            self.ids[WRITTEN].update(ids)
        return ids

    def update(self, base: Memory, patch: Patch, user: str) -> None:
        """`base` is the centre's memory, for when the shard has none."""
        with self.held() as engine:
            plan = _plan(user, "mutations")
            if not self.covers(base.id):
                plan.add([base], edits.put, attrgetter("id"))
            plan.add([copy(patch)], edits.patch, lambda _: base.id)
            with engine.store.read(TENANT) as reader:
                waiting = [record.memory for record in _by_ids(reader, WRITTEN, [base.id])]
                first = Update(waiting[0].scope, waiting[0].revision) if waiting else None
                update = _updates(reader, [base.id]).get(base.id, first) or Update(base.scope)
            update.add(patch)
            self._write(plan, {base.id: update})
            self.ids[WRITTEN].add(base.id)

    def _write(self, plan: Plan, updates: Mapping[str, Update], start_over: bool = False) -> None:
        """With `start_over`, the plan replaces every written memory, in a space of its own size."""

        def work(entry: Entry) -> None:
            if start_over and space:
                entry.retire(space)
            changes.apply(entry, WRITTEN, plan, None)
            _keep_updates(entry, updates)

        with self._engine.store.read(TENANT) as reader:
            space = reader.space(WRITTEN)
        if start_over:
            plan.settle(None, Embedding(None), lambda _: ())
        else:
            plan.settle(space, Embedding(self._engine.embedder), self._stored)
        self._engine.ledger.write(TENANT, work)

    def _stored(self, ids: Sequence[str]) -> list[Record]:
        with self._engine.store.read(TENANT) as reader:
            return _by_ids(reader, WRITTEN, ids)

    def delete(self, ids: Sequence[str], user: str) -> None:
        def work(entry: Entry) -> None:
            _erase(entry, WRITTEN, ids)
            _erase(entry, _UPDATED, ids)
            changes.apply(entry, DELETED, plan, None)

        with self.held() as engine:
            plan = _plan(user, "ids")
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
                # Left out, a damaged change would be lost with the shard, which would seem empty.
                stored = map(sound, reader.by_arrival(space, start, salvage=True))
                records = takewhile(lambda record: record.key < space.next_key, stored)
                some = list(islice(records, _PAGE))
                updates = _updates(reader, [record.memory.id for record in some])
            page = [Change(name, r, self._request_id(r), updates.get(r.memory.id)) for r in some]
            if not page:
                return
            yield page
            start = page[-1].record.key + 1

    def note_sending(self, due: Sequence[Change], revoke: Callable[[str], None]) -> None:
        """First revokes the unanswered requests that these changes replace, which may yet land."""
        new = {change.record.memory.id: change.request_id for change in due}
        with self.held() as engine, engine.store.read(TENANT) as reader:
            old = {r.memory.id: r.memory.content for r in _by_ids(reader, _SENT, list(new))}
        new = {id_: request_id for id_, request_id in new.items() if old.get(id_) != request_id}
        for id_ in new.keys() & old.keys():
            revoke(old[id_])
        if new:
            with self.held() as engine:
                engine.ledger.write(TENANT, lambda entry: _keep_notes(entry, _SENT, new))

    def settle(self, name: str, done: Sequence[Change]) -> None:
        """Takes changes out, but for those whose memories were written again meanwhile."""
        sent = {change.record.key: change for change in done}

        def work(entry: Entry) -> list[str]:
            space = entry.writer.space(name)
            assert space
            stored = list(entry.writer.by_keys(space, sorted(sent)))
            same = [r for r in stored if self._request_id(r) == sent[r.key].request_id]
            changes.erase(entry, space, [record.key for record in same])
            ids = [record.memory.id for record in same]
            _erase(entry, _SENT, [change.record.memory.id for change in done])
            if name == WRITTEN:
                _erase(entry, _UPDATED, ids)
                rest = _updates(entry.writer, [record.memory.id for record in stored])
                for change in done:
                    if update := rest.get(change.record.memory.id):
                        update.follow(change.record.memory.scope, change.record.memory.revision)
                _keep_updates(entry, rest)
            return ids

        if sent:
            with self.held() as engine:
                self.ids[name].difference_update(engine.ledger.write(TENANT, work))
                engine.janitor.tidy()

    def close(self) -> None:
        """The folder stays locked."""
        with self._lock:
            self._closed = True
            self._parts.close()

    def _request_id(self, record: Record) -> str:
        # The time tells apart two copies of one folder, which give out the same revisions.
        version = f"{record.memory.revision}-{times.nanos(record.memory.update_time)}"
        return f"{self._engine.store.identity}-{record.key}-{version}"


def _plan(user: str, field: str, first_index: int = 0) -> Plan:
    plan = Plan(Caller(TENANT, user), field, skip_invalid=False, first=first_index)
    # A write that changes nothing here must be sent: the centre's copy may have moved on.
    plan.always_writes = True
    return plan


def _by_ids(reader: Reader, name: str, ids: Sequence[str]) -> list[Record]:
    space = reader.space(name)
    return list(reader.by_ids(space, list(set(ids)))) if space else []


def _updates(reader: Reader, ids: Sequence[str]) -> dict[str, Update]:
    return {r.memory.id: Update.decode(r.memory.content) for r in _by_ids(reader, _UPDATED, ids)}


def _keep_updates(entry: Entry, updates: Mapping[str, Update]) -> None:
    _keep_notes(entry, _UPDATED, {id_: update.encode() for id_, update in updates.items()})


def _keep_notes(entry: Entry, name: str, texts: Mapping[str, str]) -> None:
    if texts:
        plan = _plan("", "notes")
        notes = (Memory(id=id_, content=text) for id_, text in texts.items())
        plan.add(notes, edits.put, attrgetter("id"))
        plan.settle(None, Embedding(None), lambda _: ())
        changes.apply(entry, name, plan, None)


def _erase(entry: Entry, name: str, ids: Sequence[str]) -> None:
    if space := entry.writer.space(name):
        changes.erase(entry, space, sorted(r.key for r in _by_ids(entry.writer, name, ids)))


@contextmanager
def _as_client_errors() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        kind = BY_CODE.get(CODES[failure.reason], MemorydError)
        raise kind(failure.message, reason_name(failure.reason)) from failure.__cause__
    except SetupError as error:
        raise FailedPreconditionError(str(error)) from None
