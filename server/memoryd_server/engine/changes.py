"""Carries out plans and erasures inside a transaction."""

from collections.abc import Sequence
from operator import attrgetter

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd_server.engine import edits
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.plans import Plan
from memoryd_server.errors import Failure
from memoryd_server.model import times
from memoryd_server.model.records import Record, Space

_ERASED_AT_ONCE = 256


class Reshaped(Exception):
    """Another write created, dropped or settled the space since the plan was made."""


def apply(entry: Entry, name: str, plan: Plan) -> None:
    writer = entry.writer
    space = writer.space(name)
    if not plan.fits(space):
        raise Reshaped
    ids = list({edit.id for edit in plan.edits})
    stored = list(writer.by_ids(space, ids)) if space else []
    before = {r.memory.id: r for r in stored if not times.expired(r.memory, entry.now)}
    after = _outcome(plan, before)
    if not (after or stored):
        return

    space = space or writer.add_space(name, plan.shape)
    space.vector_size = space.vector_size or plan.vector_size
    now = times.timestamp(entry.now)
    stamp = Memory(update_time=now, revision=entry.take_revision()).SerializeToString()
    birth = Memory(create_time=now).SerializeToString()
    written = []
    for record in after.values():
        memory = record.memory
        memory.MergeFromString(stamp if memory.HasField("create_time") else stamp + birth)
        record.key = record.key or space.take_key()
        written.append(record)
    written.sort(key=attrgetter("key"))
    removed = {record.key for record in stored}.difference(record.key for record in written)
    writer.change(space, stored, written)
    entry.log(space, written, sorted(removed))


def _outcome(plan: Plan, before: dict[str, Record]) -> dict[str, Record]:
    """The memories that the edits leave. A new one's key is still 0."""
    after = dict(before)
    for edit in plan.edits:
        memory, old = edit.memory, after.get(edit.id)
        try:
            if edit.expected_revision is not None:
                _check_revision(before.get(edit.id), edit.expected_revision)
            if memory is None:
                after.pop(edit.id, None)
                continue
            if edit.paths is not None:
                memory = edits.patched(old.memory if old else None, memory, edit.paths)
        except Failure as failure:
            raise failure.at(plan.place(edit.index, edit.id)) from None
        if old and old.memory.HasField("create_time") and not memory.HasField("create_time"):
            memory.create_time.CopyFrom(old.memory.create_time)
        after[edit.id] = Record(old.key if old else 0, memory, edit.windows)
    return after


def _check_revision(record: Record | None, expected: int) -> None:
    actual = record.memory.revision if record else 0
    if actual != expected:
        state = f"is at revision {actual}" if record else "does not exist"
        raise Failure(
            error_pb2.ERROR_REASON_REVISION_MISMATCH,
            f"expected_revision is {expected}, but the memory {state}. Read it again.",
        )


def erase(entry: Entry, space: Space, keys: Sequence[int]) -> int:
    """Erases stored memories. Returns how many of them had not yet expired."""
    count = 0
    for start in range(0, len(keys), _ERASED_AT_ONCE):
        records = list(entry.writer.by_keys(space, keys[start : start + _ERASED_AT_ONCE]))
        count += sum(not times.expired(record.memory, entry.now) for record in records)
        entry.writer.change(space, records, ())
    if keys:
        entry.log(space, (), keys)
    return count
