"""The SQL for versions, feedback, edges and artifacts."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from peewee import SQL, Model, Tuple, chunked, fn

from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotFeedback
from memoryd_server.model import times
from memoryd_server.model.edges import Link
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.annexes import Stored
from memoryd_server.stores.cursors import Cursors
from memoryd_server.stores.schema import Blob, Chunk, Edge, Opinion, Version
from memoryd_server.stores.statements import Statement

_ZERO, _ONE = SQL("0"), SQL("1")
_CHUNKS_AT_ONCE = 16


class _Annex:
    def __init__(self, cursors: Cursors, space: Space) -> None:
        self._sql = cursors
        self._family = space.family
        self._keys = space.family_keys
        # From a memory's key to the one that it is filed under.
        self._shift = self._keys.start - space.keys.start

    def _filed(self, keys: Iterable[int]) -> list[int]:
        return [key + self._shift for key in keys]


@cache
def _insert_into(table: type[Model]) -> Statement:
    fields = table._meta.sorted_fields
    return lambda *values: table.insert_many(list(chunked(values, len(fields))), fields).returning()


@cache
def _newest_of(table: Any) -> Statement:
    return lambda key, below, limit: (
        table.select(table.number, table.body)
        .where(table.key == key, table.number < below)
        .order_by(table.number.desc())
        .limit(limit)
    )


@cache
def _all_of(table: Any) -> Statement:
    return lambda end, key, number, limit: (
        table.select(table.key, table.number, table.body)
        .where(Tuple(table.key, table.number) > Tuple(key, number), table.key < end)
        .order_by(table.key, table.number)
        .limit(limit)
    )


def _last_version(*conditions: Any) -> Any:
    return (
        Version.select(Version.body).where(*conditions).order_by(Version.number.desc()).limit(_ONE)
    )


def _version_by_revision(key: Any, revision: Any) -> Any:
    return _last_version(Version.key == key, Version.revision <= revision, Version.revision > _ZERO)


def _version_by_time(key: Any, time: Any) -> Any:
    return _last_version(Version.key == key, Version.written <= time)


def _first_version(key: Any) -> Any:
    return _last_version(Version.key == key).order_by(Version.number)


class Versions(_Annex):
    def add(self, records: Sequence[Record], replaced: int) -> None:
        rows = [
            (
                record.key + self._shift,
                (memory := record.memory).version,
                memory.revision,
                times.moment(times.nanos(memory.update_time)),
                replaced,
                memory.SerializeToString(),
            )
            for record in records
        ]
        self._sql.insert(_insert_into(Version), rows)

    def newest(self, key: int, below: int) -> Iterator[Memory]:
        rows = self._sql.pages(_newest_of(Version), [key + self._shift], [below], slice(1))
        return (Memory.FromString(body) for _, body in rows)

    def as_of(self, key: int, revision: int | None, time: int | None) -> Memory | None:
        if time is None:
            return self._memory(_version_by_revision, key + self._shift, revision)
        return self._memory(_version_by_time, key + self._shift, times.moment(time))

    def first(self, key: int) -> Memory | None:
        return self._memory(_first_version, key + self._shift)

    def _memory(self, statement: Statement, *arguments: Any) -> Memory | None:
        row = self._sql.one(statement, *arguments)
        return Memory.FromString(row[0]) if row else None

    def all(self) -> Iterator[Record]:
        rows = self._sql.pages(_all_of(Version), [self._keys.stop], [self._keys.start, 0], slice(2))
        return (Record(key - self._shift, Memory.FromString(body)) for key, _, body in rows)


def _last_opinion(key: Any) -> Any:
    return Opinion.select(fn.MAX(Opinion.number)).where(Opinion.key == key)


class Opinions(_Annex):
    def add(self, key: int, feedback: SnapshotFeedback) -> None:
        number = (self._sql.one(_last_opinion, key + self._shift)[0] or 0) + 1
        self._sql.run(
            _insert_into(Opinion), key + self._shift, number, feedback.SerializeToString()
        )

    def newest(self, key: int, below: int) -> Iterator[tuple[int, SnapshotFeedback]]:
        rows = self._sql.pages(_newest_of(Opinion), [key + self._shift], [below], slice(1))
        return ((number, SnapshotFeedback.FromString(body)) for number, body in rows)

    def all(self) -> Iterator[SnapshotFeedback]:
        rows = self._sql.pages(_all_of(Opinion), [self._keys.stop], [self._keys.start, 0], slice(2))
        return (SnapshotFeedback.FromString(body) for _, _, body in rows)


_EDGE_KEY = (Edge.source, Edge.target, Edge.relation)
_THERE = Edge.weight >= _ZERO


def _put_edges(*values: Any) -> Any:
    return _insert_into(Edge)(*values).on_conflict(
        conflict_target=_EDGE_KEY, preserve=[Edge.weight]
    )


def _erase_edge(source: Any, target: Any, relation: Any) -> Any:
    named = (Edge.source == source) & (Edge.target == target) & (Edge.relation == relation)
    return Edge.update(weight=SQL("-1")).where(named, _THERE)


def _edges_between(source: Any, target: Any) -> Any:
    return Edge.select().where(Edge.source == source, Edge.target == target)


def _edges_leaving(*keys: Any) -> Any:
    return Edge.select().where(Edge.source.in_(keys), _THERE)


def _edges_entering(*keys: Any) -> Any:
    return Edge.select().where(Edge.target.in_(keys), _THERE)


def _all_edges(end: Any, source: Any, target: Any, relation: Any, limit: Any) -> Any:
    later = Edge.select().where(Tuple(*_EDGE_KEY) > Tuple(source, target, relation))
    return later.where(Edge.source < end, _THERE).order_by(*_EDGE_KEY).limit(limit)


class Links(_Annex):
    def add(self, links: Sequence[Link]) -> None:
        rows = [
            (*self._key(link), link.from_id.encode(), link.to_id.encode(), link.weight)
            for link in links
        ]
        self._sql.insert(_put_edges, rows)

    def remove(self, link: Link) -> bool:
        return bool(self._sql.run(_erase_edge, *self._key(link)).rowcount)

    def _key(self, link: Link) -> tuple[int, int, bytes]:
        return link.from_key + self._shift, link.to_key + self._shift, link.relation.encode()

    def ever_between(self, from_key: int, to_key: int) -> list[Link]:
        rows = self._sql.run(_edges_between, *self._filed((from_key, to_key))).fetchall()
        return list(map(self._link, rows))

    def leaving(self, keys: Sequence[int]) -> Iterator[Link]:
        return map(self._link, self._sql.rows_among(_edges_leaving, self._filed(keys)))

    def entering(self, keys: Sequence[int]) -> Iterator[Link]:
        return map(self._link, self._sql.rows_among(_edges_entering, self._filed(keys)))

    def all(self) -> Iterator[Link]:
        start = (self._keys.start, 0, b"")
        return map(self._link, self._sql.pages(_all_edges, [self._keys.stop], start, slice(3)))

    def _link(self, row: Sequence[Any]) -> Link:
        source, target, relation, from_id, to_id, weight = row
        names = from_id.decode(), relation.decode(), to_id.decode()
        return Link(source - self._shift, target - self._shift, *names, weight)


_LOOSE = {Blob.key: SQL("NULL"), Blob.memory: SQL("NULL"), Blob.body: SQL("NULL")}


def _hold(number: Any, keep_until: Any) -> Any:
    held = (Blob.number == number) & Blob.key.is_null() & (Blob.keep_until > _ZERO)
    return Blob.update(keep_until=keep_until).where(held)


def _publish(number: Any, key: Any, memory: Any, body: Any) -> Any:
    changes = Blob.update(key=key, memory=memory, body=body, keep_until=_ZERO)
    return changes.where(Blob.number == number)


def _loosen(family: Any, key: Any) -> Any:
    return Blob.update(_LOOSE).where(Blob.family == family, Blob.key == key)


def _loosen_attached(*keys: Any) -> Any:
    return Blob.update(_LOOSE).where(Blob.memory.in_(keys))


def _loosen_all(family: Any) -> Any:
    return Blob.update({**_LOOSE, Blob.keep_until: _ZERO}).where(Blob.family == family)


def _lapsed(family: Any, now: Any, limit: Any) -> Any:
    loose = Blob.select(Blob.number).where(Blob.family == family, Blob.key.is_null())
    return loose.where(Blob.keep_until <= now).limit(limit)


def _erase_first_chunks(number: Any, limit: Any) -> Any:
    first = Chunk.alias()
    positions = first.select(first.position).where(first.blob == number).limit(limit)
    return Chunk.delete().where(Chunk.blob == number, Chunk.position.in_(positions))


def _erase_blob(number: Any) -> Any:
    return Blob.delete().where(Blob.number == number)


def _blob(family: Any, key: Any) -> Any:
    return Blob.select(Blob.number, Blob.body).where(Blob.family == family, Blob.key == key)


def _chunk(number: Any, position: Any) -> Any:
    return Chunk.select(Chunk.data).where(Chunk.blob == number, Chunk.position == position)


@cache
def _blobs_by(owner: str) -> Statement:
    return lambda value, start, after, limit: (
        Blob.select(Blob.number, Blob.body, Blob.key)
        .where(getattr(Blob, owner) == value, Blob.key > after, Blob.key >= start)
        .order_by(Blob.key)
        .limit(limit)
    )


class Artifacts(_Annex):
    def begin(self, keep_until: int) -> int:
        number = secrets.randbits(63)
        self._sql.run(_insert_into(Blob), number, self._family, None, None, keep_until, None)
        return number

    def hold(self, number: int, keep_until: int) -> bool:
        return bool(self._sql.run(_hold, number, keep_until).rowcount)

    def add_chunk(self, number: int, position: int, data: bytes) -> None:
        self._sql.run(_insert_into(Chunk), number, position, data)

    def publish(self, number: int, artifact: Artifact, memory_key: int | None) -> None:
        memory = None if memory_key is None else memory_key + self._shift
        self._sql.run(_publish, number, artifact.key.encode(), memory, artifact.SerializeToString())

    def loosen(self, key: str) -> bool:
        return bool(self._sql.run(_loosen, self._family, key.encode()).rowcount)

    def erase_some_loose(self, now: int) -> bool:
        room = _CHUNKS_AT_ONCE
        for (number,) in self._sql.run(_lapsed, self._family, now, room).fetchall():
            self.hold(number, 0)
            erased = self._sql.run(_erase_first_chunks, number, room).rowcount
            if erased < room:
                self._sql.run(_erase_blob, number)
            if (room := room - max(erased, 1)) <= 0:
                return False
        return True

    def get(self, key: str) -> Stored | None:
        row = self._sql.one(_blob, self._family, key.encode())
        return Stored(row[0], Artifact.FromString(row[1])) if row else None

    def chunk(self, number: int, position: int) -> bytes | None:
        row = self._sql.one(_chunk, number, position)
        return row[0] if row else None

    def listed(self, start: str, memory_key: int | None = None) -> Iterator[Stored]:
        owner, value = "family", self._family
        if memory_key is not None:
            owner, value = "memory", memory_key + self._shift
        # Any proper prefix of the start comes before it, and lets the index be entered near it.
        first = start.encode()
        rows = self._sql.pages(_blobs_by(owner), [value, first], [first[:-1]], slice(2, 3))
        return (Stored(number, Artifact.FromString(body)) for number, body, _ in rows)


_OWNERS = (Version.key, Opinion.key, Edge.source, Edge.target)


@cache
def _erase_by(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda *keys: field.model.delete().where(field.in_(keys))


@cache
def _first_owners(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda start, end, limit: (
        field.model.select(field).where(field >= start, field < end).order_by(field).limit(limit)
    )


class Eraser(Artifacts):
    def erase_for(self, keys: Sequence[int]) -> None:
        filed = self._filed(keys)
        for statement in (*map(_erase_by, range(len(_OWNERS))), _loosen_attached):
            self._sql.run_among(statement, [], filed)

    def erase_some(self, limit: int) -> bool:
        """Of all that the space has. Says whether nothing is left."""
        for position in range(len(_OWNERS)):
            owners = self._sql.run(
                _first_owners(position), self._keys.start, self._keys.stop, limit
            )
            if keys := sorted({key for (key,) in owners.fetchall()}):
                self._sql.run_among(_erase_by(position), [], keys)
                return False
        if self.erase_some_loose(0):
            return not self._sql.run(_loosen_all, self._family).rowcount
        return False
