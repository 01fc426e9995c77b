"""Artifacts, and the chunks of their bytes."""

import secrets
from collections.abc import Iterator
from functools import cache
from typing import Any

from peewee import SQL

from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd_server.ports.annexes import Stored
from memoryd_server.stores import bodies, weights
from memoryd_server.stores.annexes.base import ZERO, Annex, insert_into
from memoryd_server.stores.cursors import Cursors
from memoryd_server.stores.schema import Blob, Chunk
from memoryd_server.stores.statements import Statement

_CHUNKS_AT_ONCE = 16
_LOOSE = {Blob.key: SQL("NULL"), Blob.memory: SQL("NULL"), Blob.body: SQL("NULL")}


def _hold(number: Any, keep_until: Any) -> Any:
    held = (Blob.number == number) & Blob.key.is_null() & (Blob.keep_until > ZERO)
    return Blob.update(keep_until=keep_until).where(held)


def _publish(number: Any, key: Any, memory: Any, body: Any) -> Any:
    changes = Blob.update(key=key, memory=memory, body=body, keep_until=ZERO)
    return changes.where(Blob.number == number)


def _loosen(family: Any, key: Any) -> Any:
    return Blob.update(_LOOSE).where(Blob.family == family, Blob.key == key)


def loosen_attached(*keys: Any) -> Any:
    return Blob.update(_LOOSE).where(Blob.memory.in_(keys))


def loosen_all(family: Any) -> Any:
    return Blob.update({**_LOOSE, Blob.keep_until: ZERO}).where(Blob.family == family)


def _lapsed(family: Any, now: Any, limit: Any) -> Any:
    loose = Blob.select(Blob.number).where(Blob.family == family, Blob.key.is_null())
    return loose.where(Blob.keep_until <= now).limit(limit)


def _erase_first_chunks(number: Any, limit: Any) -> Any:
    first = Chunk.alias()
    positions = first.select(first.position).where(first.blob == number).limit(limit)
    return weights.deletion(Chunk, Chunk.blob == number, Chunk.position.in_(positions))


def _erase_blob(number: Any) -> Any:
    return weights.deletion(Blob, Blob.number == number)


def _blob(family: Any, key: Any) -> Any:
    return Blob.select(Blob.number, Blob.body).where(Blob.family == family, Blob.key == key)


def _chunk(number: Any, position: Any) -> Any:
    return Chunk.select(Chunk.data).where(Chunk.blob == number, Chunk.position == position)


def read_chunk(cursors: Cursors, number: int, position: int) -> bytes | None:
    row = cursors.one(_chunk, number, position)
    return row[0] if row else None


@cache
def _blobs_by(owner: str) -> Statement:
    return lambda value, start, after, limit: (
        Blob.select(Blob.number, Blob.body, Blob.key)
        .where(getattr(Blob, owner) == value, Blob.key > after, Blob.key >= start)
        .order_by(Blob.key)
        .limit(limit)
    )


class Artifacts(Annex):
    def begin(self, keep_until: int) -> int:
        number = secrets.randbits(63)
        self._sql.run(insert_into(Blob), number, self._family, None, None, keep_until, None)
        self._sql.grow(weights.ARTIFACT_BYTES)
        return number

    def hold(self, number: int, keep_until: int) -> bool:
        return bool(self._sql.run(_hold, number, keep_until).rowcount)

    def add_chunk(self, number: int, position: int, data: bytes) -> None:
        self._sql.run(insert_into(Chunk), number, position, data)
        self._sql.grow(weights.of([data]))

    def publish(self, number: int, artifact: Artifact, memory_key: int | None) -> None:
        memory = None if memory_key is None else memory_key + self._shift
        self._sql.run(_publish, number, artifact.key.encode(), memory, bodies.pack(artifact))

    def loosen(self, key: str) -> bool:
        return bool(self._sql.run(_loosen, self._family, key.encode()).rowcount)

    def erase_some_loose(self, now: int) -> bool:
        room = _CHUNKS_AT_ONCE
        for (number,) in self._sql.run(_lapsed, self._family, now, room).fetchall():
            self.hold(number, 0)
            erased = self._sql.shrink(_erase_first_chunks, number, room)
            if erased < room:
                self._sql.shrink(_erase_blob, number)
            if (room := room - max(erased, 1)) <= 0:
                return False
        return True

    def get(self, key: str) -> Stored | None:
        row = self._sql.one(_blob, self._family, key.encode())
        return Stored(row[0], bodies.unpack(Artifact, row[1])) if row else None

    def chunk(self, number: int, position: int) -> bytes | None:
        return read_chunk(self._sql, number, position)

    def listed(self, start: str, memory_key: int | None = None) -> Iterator[Stored]:
        owner, value = "family", self._family
        if memory_key is not None:
            owner, value = "memory", memory_key + self._shift
        # Any proper prefix of the start comes before it, and lets the index be entered near it.
        first = start.encode()
        rows = self._sql.pages(_blobs_by(owner), [value, first], [first[:-1]], slice(2, 3))
        return (Stored(number, bodies.unpack(Artifact, body)) for number, body, _ in rows)
