"""Each memory's earlier versions and its feedback, both numbered from 1."""

from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import Any

from peewee import SQL, Tuple, fn

from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotFeedback
from memoryd_server.model import times
from memoryd_server.model.records import Record
from memoryd_server.stores import bodies, weights
from memoryd_server.stores.annexes.base import ZERO, Annex, insert_into
from memoryd_server.stores.annexes.pieces import Pieces
from memoryd_server.stores.schema import Opinion, Version
from memoryd_server.stores.statements import Statement

_ONE = SQL("1")
_TRIMMED_AT_ONCE = 2000
_CONTENTS: dict[Any, tuple[Any, ...]] = {
    Version: (Version.body, Version.pieces),
    Opinion: (Opinion.body,),
}


@cache
def _newest_of(table: Any) -> Statement:
    return lambda key, below, limit: (
        table.select(table.number, *_CONTENTS[table])
        .where(table.key == key, table.number < below)
        .order_by(table.number.desc())
        .limit(limit)
    )


@cache
def _all_of(table: Any) -> Statement:
    return lambda end, key, number, limit: (
        table.select(table.key, table.number, *_CONTENTS[table])
        .where(Tuple(table.key, table.number) > Tuple(key, number), table.key < end)
        .order_by(table.key, table.number)
        .limit(limit)
    )


def _last_version(*conditions: Any) -> Any:
    passing = Version.select(Version.key, *_CONTENTS[Version]).where(*conditions)
    return passing.order_by(Version.number.desc()).limit(_ONE)


def _version_by_revision(key: Any, revision: Any) -> Any:
    return _last_version(Version.key == key, Version.revision <= revision, Version.revision > ZERO)


def _version_by_time(key: Any, time: Any) -> Any:
    return _last_version(Version.key == key, Version.written <= time)


def _first_version(key: Any) -> Any:
    return _last_version(Version.key == key).order_by(Version.number)


def _trim(start: Any, end: Any, before: Any, limit: Any) -> Any:
    old = Version.alias()
    some = old.select(old.key, old.number).where(old.key >= start, old.key < end)
    first = some.where(old.replaced < before).order_by(old.replaced, old.number).limit(limit)
    return _deletion(Tuple(Version.key, Version.number).in_(first))


def _erase_through(key: Any, number: Any) -> Any:
    return _deletion(Version.key == key, Version.number <= number)


def _deletion(*conditions: Any) -> Any:
    deletion = Version.delete().where(*conditions)
    return deletion.returning(Version.key, Version.pieces, weights.OF_ROW[Version])


def _last_number(key: Any) -> Any:
    return Version.select(fn.MAX(Version.number)).where(Version.key == key)


class Versions(Pieces):
    def add(self, records: Sequence[Record], replaced: int, rewritten: Container[int] = ()) -> None:
        filed = [(r.key + self._shift, r.memory, r.key in rewritten) for r in records]
        rows = [
            (
                key,
                memory.version,
                memory.revision,
                times.moment(times.nanos(memory.update_time)),
                replaced,
                *contents,
            )
            for (key, memory, _), contents in zip(filed, self.pack(filed), strict=True)
        ]
        self._sql.insert(insert_into(Version), rows)
        self._sql.grow(sum(weights.of_row(*row[-2:]) for row in rows))

    def trim(self, before: int) -> int:
        return self._erase(_trim, self._keys.start, self._keys.stop, before, _TRIMMED_AT_ONCE)

    def erase_through(self, filed_key: int, number: int) -> None:
        self._erase(_erase_through, filed_key, number)

    def last_number(self, key: int) -> int:
        return int(self._sql.one(_last_number, key + self._shift)[0] or 0)

    def _erase(self, deletion: Statement, *arguments: Any) -> int:
        rows = self._sql.run(deletion, *arguments).fetchall()
        self._sql.grow(-sum(weight for _, _, weight in rows))
        self.release(row[:2] for row in rows)
        return len(rows)

    def newest(self, key: int, below: int) -> Iterator[Memory]:
        key += self._shift
        rows = self._sql.pages(_newest_of(Version), [key], [below], slice(1))
        return (self.unpack(key, *contents) for _, *contents in rows)

    def as_of(self, key: int, revision: int | None, time: int | None) -> Memory | None:
        if time is None:
            return self._memory(_version_by_revision, key + self._shift, revision)
        return self._memory(_version_by_time, key + self._shift, times.moment(time))

    def first(self, key: int) -> Memory | None:
        return self._memory(_first_version, key + self._shift)

    def _memory(self, statement: Statement, *arguments: Any) -> Memory | None:
        row = self._sql.one(statement, *arguments)
        return self.unpack(*row) if row else None

    def all(self) -> Iterator[Record]:
        rows = self._sql.pages(_all_of(Version), [self._keys.stop], [self._keys.start, 0], slice(2))
        return (Record(key - self._shift, self.unpack(key, *rest)) for key, _, *rest in rows)


def _last_opinion(key: Any) -> Any:
    return Opinion.select(fn.MAX(Opinion.number)).where(Opinion.key == key)


class Opinions(Annex):
    def add(self, key: int, feedback: SnapshotFeedback) -> None:
        number = (self._sql.one(_last_opinion, key + self._shift)[0] or 0) + 1
        body = bodies.pack(feedback)
        self._sql.run(insert_into(Opinion), key + self._shift, number, body)
        self._sql.grow(weights.of([body]))

    def newest(self, key: int, below: int) -> Iterator[tuple[int, SnapshotFeedback]]:
        rows = self._sql.pages(_newest_of(Opinion), [key + self._shift], [below], slice(1))
        return ((number, bodies.unpack(SnapshotFeedback, body)) for number, body in rows)

    def all(self) -> Iterator[SnapshotFeedback]:
        rows = self._sql.pages(_all_of(Opinion), [self._keys.stop], [self._keys.start, 0], slice(2))
        return (bodies.unpack(SnapshotFeedback, body) for _, _, body in rows)
