"""Carries out plans, adjustments and erasures inside a transaction."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.engine import succession
from memoryd_server.engine.drafts import Draft
from memoryd_server.engine.erasures import Erasure
from memoryd_server.engine.history import as_written
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.likeness import Peers
from memoryd_server.engine.names import new_space
from memoryd_server.engine.plans import Plan
from memoryd_server.model import scopes, times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.edges import Link
from memoryd_server.model.log import Move, Notes
from memoryd_server.model.records import Record, Space, sound

# The author of the versions that no caller wrote.
UPKEEP = "memoryd upkeep"

_ERASED_AT_ONCE = 256


class Reshaped(Exception):
    """Another write created, dropped or changed the space since the plan was made."""


def apply(entry: Entry, name: str, plan: Plan, peers: Peers | None) -> None:
    space = entry.writer.space(name)
    if not plan.fits(space) or (peers and _number(peers.space) != _number(space)):
        raise Reshaped
    if any(edit.memory is not None and edit.paths is None for edit in plan.edits):
        space = space or new_space(entry.writer, name, plan.shape)
        space.model, space.unsettled = plan.model, 0
    if space is None:
        Draft(plan, (), None, entry.now)
        return
    space.vector_size = space.vector_size or plan.vector_size
    apply_to(entry, space, plan, peers)


def _number(space: Space | None) -> int:
    return space.number if space else 0


def apply_to(entry: Entry, space: Space, plan: Plan, peers: Peers | None = None) -> None:
    writer, caller = entry.writer, plan.caller
    ids = {edit.id for edit in plan.edits}
    ids.update(edit.ids[-1] for edit in plan.edits if not edit.is_put)
    if peers:
        ids.update(peers.confirm(writer, entry.now))
    named = caller.attending(writer.by_ids(space, list(ids), salvage=True))
    stored = {record.key: record for record in named}
    for record in stored.values():
        if record.damaged:
            _check_replaced(entry, space, plan, record)
    ending = {edit.id for edit in plan.edits if edit.is_delete}
    ending.update(r.memory.id for r in stored.values() if times.expired(r.memory, entry.now))
    stored.update((r.key, r) for r in succession.predecessors(writer, space, ending, entry.now))
    draft = Draft(plan, stored.values(), peers, entry.now)
    plan.results = draft.after

    notes = Notes()
    gone = set(stored).difference(r.key for r in (*draft.after.values(), *draft.foreign.values()))
    removed = [stored[key] for key in sorted(gone)]
    _note_erased(removed, notes)
    written: list[Record] = []
    # Another scope's user must not learn who erased a successor.
    for author, left in ((caller, draft.after), (Caller(space.tenant, UPKEEP), draft.foreign)):
        if changed := [r for r in left.values() if r is not stored.get(r.key)]:
            written += _stamp(entry, space, changed, stored, draft.contested, author)
    written.sort(key=attrgetter("key"))
    _write(entry, space, [stored[r.key] for r in written if r.key in stored], written, removed)
    _note_moved(written, stored, notes)
    _link(entry, space, draft, notes)
    if written or removed or notes.edges:
        entry.log(space, written, sorted(gone), notes if notes != Notes() else None)


def _check_replaced(entry: Entry, space: Space, plan: Plan, damaged: Record) -> None:
    """Only a put or a delete may name a damaged memory, as they keep nothing of it."""
    memory = damaged.memory
    first = next((edit for edit in plan.edits if memory.id in edit.ids), None)
    if not (first and (first.is_put or first.is_delete)):
        sound(damaged)
        return
    # Where the damage has hit its scope, a put must not be taken for a move.
    lost_scope = memory.scope == scopes.ROOT or not entry.writer.count(space, memory.scope)
    if lost_scope and first.memory is not None and plan.caller.reach.whole:
        memory.scope = first.memory.scope


def _write(
    entry: Entry,
    space: Space,
    replaced: Sequence[Record],
    written: Sequence[Record],
    removed: Sequence[Record],
) -> None:
    versions = [
        Record(record.key, as_written(record.memory)) for record in replaced if not record.damaged
    ]
    contents = {record.key: record.memory.content for record in replaced}
    rewritten = {
        r.key for r in written if r.key in contents and contents[r.key] != r.memory.content
    }
    entry.writer.versions(space).add(versions, entry.now, rewritten)
    entry.writer.change(space, [*removed, *replaced], written)


def _stamp(
    entry: Entry,
    space: Space,
    records: Sequence[Record],
    stored: dict[int, Record],
    contested: set[str],
    caller: Caller,
) -> list[Record]:
    """Makes each its memory's next version. Returns those that differ, in order of key."""
    now, revision = times.timestamp(entry.now), entry.take_revision()
    stamp = Memory(
        update_time=now, revision=revision, version=1, updated_by=caller.user
    ).SerializeToString()
    birth = stamp + Memory(create_time=now).SerializeToString()
    written = []
    for record in caller.attending(records):
        memory, version = record.memory, 1
        if record.key:
            old = stored[record.key].memory
            if not _carry_over(old, memory, entry.now, memory.id in contested):
                continue
            version = old.version + 1
        else:
            record.key = space.take_key()
            if memory.HasField("ttl") and not memory.HasField("expire_time"):
                usage.slide(memory, entry.now)
        memory.ClearField("update_time")
        memory.ClearField("updated_by")
        memory.MergeFromString(stamp if memory.HasField("create_time") else birth)
        if version > 1:
            memory.version = version
        written.append(record)
    return sorted(written, key=attrgetter("key"))


def _carry_over(old: Memory, new: Memory, now: int, always: bool) -> bool:
    """Gives the new version what the server keeps, and says whether it is to be written."""
    usage.slide(new, now)
    new.ClearField("usage")
    new.update_time.CopyFrom(old.update_time)
    if old.HasField("usage"):
        new.usage.CopyFrom(old.usage)
    new.revision, new.version, new.updated_by = old.revision, old.version, old.updated_by
    if new.SerializeToString() == old.SerializeToString() and not always:
        return False
    # A write ends decay. A decayed importance that comes back with it was not chosen.
    chosen = new.importance
    usage.undo_decay(new)
    if chosen != old.importance:
        new.importance = chosen
    return True


def _link(entry: Entry, space: Space, draft: Draft, notes: Notes) -> None:
    links, added = entry.writer.links(space), []
    for name, weight in draft.edges.items():
        keys = draft.key_of(name[0]), draft.key_of(name[2])
        link = Link(*keys, *name, weight or 0.0)
        if weight is not None:
            added.append(link)
            notes.edges.append((*keys, link.digest, link.weight))
        elif links.remove(link):
            notes.edges.append((*keys, link.digest, None))
    if added:
        links.add(added)
        space.linked = 1


def _note_erased(records: Sequence[Record], notes: Notes) -> None:
    notes.erased += [(r.memory.id, scopes.digests(r.memory.scope)) for r in records]


def _note_moved(written: Sequence[Record], stored: dict[int, Record], notes: Notes) -> None:
    for record in written if stored else ():
        memory, old = record.memory, stored.get(record.key)
        if old and old.memory.scope != memory.scope:
            subtrees = scopes.digests(old.memory.scope), scopes.digests(memory.scope)
            notes.moved.append(Move(record.key, memory.id, *subtrees))


def adjust(entry: Entry, space: Space, records: Sequence[Record]) -> None:
    """Stores changes of usage, importance or expiry, which make no version and no event."""
    if records:
        records = sorted(records, key=attrgetter("key"))
        entry.writer.change(space, records, records)
        entry.log(space, records, (), Notes(quiet=[record.key for record in records]))


def erase(entry: Entry, space: Space, keys: Sequence[int]) -> int:
    """Erases stored memories. Returns how many of them had not yet expired."""
    count, notes, erased = 0, Notes(), {}
    for start in range(0, len(keys), _ERASED_AT_ONCE):
        records = list(
            entry.writer.by_keys(space, keys[start : start + _ERASED_AT_ONCE], salvage=True)
        )
        count += sum(not times.expired(record.memory, entry.now) for record in records)
        erased.update({record.memory.id: record.memory.superseded_by for record in records})
        _note_erased(records, notes)
        entry.writer.change(space, records, ())
    if keys:
        written, expired = release(entry, space, erased, notes)
        entry.log(space, written, [*keys, *expired], notes)
    return count


def purge(entry: Entry, erasure: Erasure) -> int:
    """As `erase`, for any number of memories. The erasure has caught up with this transaction."""
    if doomed := erasure.doomed:
        space, keys = erasure.space, sorted(doomed)
        notes = Notes(erased=[each.note for each in doomed.values()])
        entry.writer.purge(space, keys, erasure.labels)
        if erasure.met_damage:
            entry.writer.recount(space)
        successors = {each.note[0]: each.superseded_by for each in doomed.values()}
        written, expired = release(entry, space, successors, notes)
        entry.log(space, written, [*keys, *expired], notes)
    return erasure.live_count(entry.now)


def release(
    entry: Entry, space: Space, erased: Mapping[str, str], notes: Notes
) -> tuple[list[Record], list[int]]:
    """Passes on what some memories superseded, once they are erased.

    `erased` has the successor of each, by id. Returns what it wrote, and the keys of those that
    had expired, which it erases too: a write could revive them.
    """
    stored, expired = {}, []
    for record in succession.predecessors(entry.writer, space, erased, entry.now):
        if times.expired(record.memory, entry.now):
            expired.append(record)
        else:
            stored[record.key] = record
    if not (stored or expired):
        return [], []
    erased = {**erased, **{r.memory.id: r.memory.superseded_by for r in expired}}
    changed = [succession.released(record, erased) for record in stored.values()]
    written = _stamp(entry, space, changed, stored, set(), Caller(space.tenant, UPKEEP))
    _note_erased(expired, notes)
    _write(entry, space, list(stored.values()), written, expired)
    return written, [record.key for record in expired]
