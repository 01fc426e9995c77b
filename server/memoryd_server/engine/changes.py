"""Carries out plans, adjustments and erasures inside a transaction."""

from collections.abc import Sequence
from operator import attrgetter

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.engine.drafts import Draft
from memoryd_server.engine.history import as_written
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.likeness import Peers
from memoryd_server.engine.names import new_space
from memoryd_server.engine.plans import Plan
from memoryd_server.model import scopes, times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.edges import Link
from memoryd_server.model.log import Notes
from memoryd_server.model.records import Record, Space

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
        Draft(plan, {}, set(), None)
        return
    space.vector_size = space.vector_size or plan.vector_size
    apply_to(entry, space, plan, peers)


def _number(space: Space | None) -> int:
    return space.number if space else 0


def apply_to(entry: Entry, space: Space, plan: Plan, peers: Peers | None = None) -> None:
    writer, caller = entry.writer, plan.caller
    ids = {edit.id for edit in plan.edits}
    ids.update(edit.ids[-1] for edit in plan.edits if edit.superseded or edit.edge is not None)
    stored = {record.key: record for record in caller.attending(writer.by_ids(space, list(ids)))}
    if peers:
        stored.update((record.key, record) for record in peers.read(writer, entry.now))
    before = {r.memory.id: r for r in stored.values() if not times.expired(r.memory, entry.now)}
    foreign = {id_ for id_, r in before.items() if not caller.reach.covers(r.memory.scope)}
    for memory_id in foreign:
        del stored[before.pop(memory_id).key]
    draft = Draft(plan, before, foreign, peers)

    notes = Notes()
    gone = set(stored).difference(record.key for record in draft.after.values())
    removed = [stored[key] for key in sorted(gone)]
    _note_erased(entry, space, removed, notes)
    changed = [r for r in draft.after.values() if r is not stored.get(r.key)]
    written = _stamp(entry, space, changed, stored, draft.contested, caller) if changed else []
    replaced = [stored[record.key] for record in written if record.key in stored]
    writer.versions(space).add([Record(r.key, as_written(r.memory)) for r in replaced], entry.now)
    writer.change(space, [*removed, *replaced], written)
    _link(entry, space, draft, notes)
    if written or removed or notes.edges:
        entry.log(space, written, sorted(gone), notes if removed or notes.edges else None)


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
    for name, edge in draft.edges.items():
        keys = draft.after[name[0]].key, draft.after[name[2]].key
        link = Link(*keys, *name, edge.weight if edge is not None else 0)
        if edge is not None:
            added.append(link)
            notes.edges.append((*keys, link.digest, link.weight))
        elif links.remove(link):
            notes.edges.append((*keys, link.digest, None))
    if added:
        links.add(added)
        space.linked = 1


def _note_erased(entry: Entry, space: Space, records: Sequence[Record], notes: Notes) -> None:
    """A watcher of any scope that the memory was once in must hear of its end."""
    for record in records:
        memory = record.memory
        held = {memory.scope}
        if memory.version > 1:
            earlier = entry.writer.versions(space).newest(record.key, memory.version)
            held.update(version.scope for version in earlier)
        subtrees = {scopes.digest(path) for scope in held for path in scopes.lineage(scope)}
        notes.erased.append((memory.id, sorted(subtrees)))


def adjust(
    entry: Entry, space: Space, records: Sequence[Record], erased: Sequence[Record] = ()
) -> None:
    """Stores changes of usage, importance or expiry, which make no version and no event."""
    if records or erased:
        records = sorted(records, key=attrgetter("key"))
        notes = Notes(quiet=[record.key for record in records])
        _note_erased(entry, space, erased, notes)
        entry.writer.change(space, [*records, *erased], records)
        entry.log(space, records, [record.key for record in erased], notes)


def erase(entry: Entry, space: Space, keys: Sequence[int]) -> int:
    """Erases stored memories. Returns how many of them had not yet expired."""
    count, notes = 0, Notes()
    for start in range(0, len(keys), _ERASED_AT_ONCE):
        records = list(entry.writer.by_keys(space, keys[start : start + _ERASED_AT_ONCE]))
        count += sum(not times.expired(record.memory, entry.now) for record in records)
        _note_erased(entry, space, records, notes)
        entry.writer.change(space, records, ())
    if keys:
        entry.log(space, (), keys, notes)
    return count
