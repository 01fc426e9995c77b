"""One tenant's view of an open SQL transaction."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from typing import Any

import msgspec
import numpy as np
from peewee import chunked

from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.memory_service_pb2 import LIST_ORDER_ACCESS_TIME, LIST_ORDER_IMPORTANCE, ListOrder
from memoryd_server import pacing
from memoryd_server.errors import Failure
from memoryd_server.logs import log
from memoryd_server.model import scopes, threads, times, usage
from memoryd_server.model.log import LogEntry, Notes
from memoryd_server.model.records import Label, Position, Record, Shape, Space, new_stamp, sound
from memoryd_server.ports.store import Place, Receipt
from memoryd_server.stores import annexes, bodies, weights
from memoryd_server.stores import statements as sql
from memoryd_server.stores.cursors import Cursors, total
from memoryd_server.stores.salvage import stand_in

_MOST_SPOTS = 16
_ERASED_AT_ONCE = 5000
_COUNTED_AT_ONCE = 64
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_NO_TAG = b""
_NUMBER = struct.Struct(">I")
_SPOT = struct.Struct(">IQQQ")
_RANK = struct.Struct(">IQQ")
_USUAL_IMPORTANCE = 0.5
_USUAL_RANKS = {
    o: usage.rank(o, Memory(importance=_USUAL_IMPORTANCE))
    for o in (LIST_ORDER_IMPORTANCE, LIST_ORDER_ACCESS_TIME)
}
_THREAD_BYTES = struct.calcsize(">IQ")


def space_of(row: Sequence[Any]) -> Space:
    number, tenant, name, model, *counters = row
    space = Space(number, tenant.decode(), name and name.decode(), model.decode(), *counters)
    space.policy = space.policy and bodies.unseal(space.policy)
    return space


def _row_of(space: Space) -> list[Any]:
    sealed = msgspec.structs.replace(space, policy=space.policy and bodies.seal(space.policy))
    values = msgspec.structs.astuple(sealed)
    return [value.encode() if isinstance(value, str) else value for value in values]


def _packed(space: Space, spot: threads.Spot) -> bytes:
    thread, created, key = spot
    return _SPOT.pack(space.number, thread, created - _LOWEST, key)


def _packed_rank(space: Space, rank: int, key: int) -> bytes:
    return _RANK.pack(space.number, rank - _LOWEST, key)


def _ranks(space: Space, record: Record) -> tuple[bytes | None, ...]:
    memory = record.memory
    if memory.importance == _USUAL_IMPORTANCE and not memory.HasField("usage"):
        return None, None
    ranks = ((usage.rank(order, memory), usual) for order, usual in _USUAL_RANKS.items())
    return tuple(
        None if rank == usual else _packed_rank(space, rank, record.key) for rank, usual in ranks
    )


def _labels(records: Sequence[Record]) -> Counter[Label]:
    found = [(record.memory.scope, "") for record in records]
    for record in records:
        if tags := record.memory.tags:
            found += product([record.memory.scope], set(tags))
    return Counter(found)


def _subtree(scope: str) -> tuple[bytes, bytes]:
    start = scopes.prefix(scope).encode()
    # "0" follows "/".
    return start, start[:-1] + b"0"


class Transaction(Cursors):
    def _records(
        self, space: Space, rows: Iterable[Any], salvage: bool = False
    ) -> Iterator[Record]:
        for row in rows:
            body = row[1] or self.one(sql.body, row[0])[0]
            try:
                memory = Memory.FromString(bodies.unseal(body))
            except Failure:
                record = self._stand_in(space, row[0], body)
                if salvage:
                    yield record
                else:
                    self.left_out.add(record.key)
                continue
            if space.restored_revision and not memory.revision:
                memory.revision = space.restored_revision
            yield Record(row[0], memory)

    def _stand_in(self, space: Space, key: int, body: object) -> Record:
        name, age, expires = self.one(sql.remains, key)
        memory = stand_in(name[_NUMBER.size :].decode(errors="replace"), body, -age, expires)
        # What overwrites it takes the damaged version's number, so that the history has no gap.
        memory.version = self.versions(space).last_number(key)
        log.error("memory is damaged", tenant=space.tenant, space=space.name, id=memory.id)
        return Record(key, memory, damaged=True)

    def revision(self) -> int:
        row = self.one(sql.tenant, self._digest)
        return int(row[0]) if row else 0

    def stored_bytes(self) -> int:
        if self._size is not None:
            return self._size
        row = self.one(sql.tenant, self._digest)
        return int(row[1]) if row else 0

    def space(self, name: str) -> Space | None:
        row = self.one(sql.space_by_name, self._tenant, name.encode())
        return space_of(row) if row else None

    def space_by_number(self, number: int) -> Space | None:
        row = self.one(sql.space_by_number, self._tenant, number)
        return space_of(row) if row else None

    def spaces(self, after: str = "") -> Iterator[Space]:
        rows = self.pages(sql.spaces_after, [self._tenant], [after.encode()], slice(2, 3))
        return map(space_of, rows)

    def space_count(self) -> int:
        return int(self.one(sql.space_count, self._tenant)[0])

    def unnamed_spaces(self) -> list[Space]:
        return list(map(space_of, self.run(sql.unnamed_spaces, self._tenant).fetchall()))

    def by_ids(self, space: Space, ids: Sequence[str], salvage: bool = False) -> Iterator[Record]:
        records = self._records(space, self._named(sql.by_ids, space, ids), salvage=True)
        return records if salvage else map(sound, records)

    def superseded_by(self, space: Space, ids: Sequence[str]) -> Iterator[Record]:
        return self._records(space, self._named(sql.superseded_by, space, ids))

    def _named(self, statement: sql.Statement, space: Space, ids: Sequence[str]) -> Iterator[Any]:
        prefix = _NUMBER.pack(space.number)
        return self.rows_among(statement, [prefix + id_.encode() for id_ in ids])

    def by_keys(self, space: Space, keys: Sequence[int], salvage: bool = False) -> Iterator[Record]:
        # Whatever an index proposes, nothing of another space is read.
        own = space.keys
        rows = self.rows_among(sql.by_keys, [k for k in keys if k in own])
        return self._records(space, rows, salvage)

    def by_arrival(
        self, space: Space, first_key: int = 0, salvage: bool = False
    ) -> Iterator[Record]:
        after = max(first_key, space.keys.start) - 1
        rows = self.pages(sql.by_arrival, [space.keys.stop], [after], slice(1))
        return self._records(space, rows, salvage)

    def newest(self, space: Space, after: Place | None = None) -> Iterator[Record]:
        prefix = _NUMBER.pack(space.number)
        start = (-after.created, prefix + after.id.encode()) if after else (_LOWEST, b"")
        return self._records(space, self.pages(sql.newest, [space.number], start, slice(2, 4)))

    def places(self, space: Space, keys: Sequence[int]) -> Iterator[tuple[int, Place]]:
        rows = self.rows_among(sql.places, keys)
        own, skip = space.keys, _NUMBER.size
        return ((key, Place(-age, id_[skip:].decode())) for key, age, id_ in rows if key in own)

    def ranked(
        self, space: Space, order: ListOrder.ValueType, after: tuple[int, int] | None
    ) -> Iterator[Record]:
        ranked, unranked = sql.by_importance if order == LIST_ORDER_IMPORTANCE else sql.by_access
        place, usual, keys = after or (_HIGHEST, 0), _USUAL_RANKS[order], space.keys

        def between(low: bytes, high: tuple[int, int]) -> Iterator[Any]:
            return self.pages(ranked, [low], [_packed_rank(space, *high)], slice(2, 3))

        parts = [between(_packed_rank(space, usual, 0), place)]
        if place[0] >= usual:
            before = place[1] if place[0] == usual else keys.stop
            parts.append(self.pages(unranked, [keys.start], [before], slice(1)))
        parts.append(between(_NUMBER.pack(space.number), min(place, (usual, 0))))
        return self._records(space, chain(*parts))

    def oldest(self, space: Space) -> Iterator[Record]:
        rows = self.pages(sql.oldest, [space.number], (_HIGHEST, b""), slice(2, 4))
        return self._records(space, rows)

    def around(
        self, space: Space, spots: Sequence[threads.Spot], reach: int
    ) -> list[tuple[int, int]]:
        found: list[tuple[int, int]] = []
        for start in range(0, len(spots), _MOST_SPOTS):
            values: list[bytes] = []
            for spot in spots[start : start + _MOST_SPOTS]:
                packed = _packed(space, spot)
                values += packed[:_THREAD_BYTES], packed, packed[:_THREAD_BYTES] + b"\xff"
            rows = self.run(sql.around, reach, *values).fetchall()
            found += [(start + number, key) for number, key in rows] if start else rows
        return found

    def expired(self, space: Space, now: int) -> Iterator[Record]:
        rows = self.pages(sql.expired, [space.number, now], (_LOWEST, b""), slice(2, 4))
        return self._records(space, rows, salvage=True)

    def count(self, space: Space, scope: str = scopes.ROOT) -> int:
        return total(self.run(sql.count, space.number, _NO_TAG, *_subtree(scope)))

    def scope_counts(self, space: Space, scope: str, after: str) -> Iterator[tuple[str, int]]:
        start, end = _subtree(scope)
        fixed = (space.number, _NO_TAG, end)
        rows = self.pages(sql.scope_counts, fixed, [max(start, after.encode())], slice(1, 2))
        return ((path.decode(), count) for count, path in rows)

    def tag_counts(self, space: Space, scope: str, after: str) -> Iterator[tuple[str, int]]:
        fixed = (space.number, *_subtree(scope))
        rows = self.pages(sql.tag_counts, fixed, [after.encode()], slice(1, 2))
        return ((tag.decode(), int(count)) for count, tag in rows)

    def descends(self, space: Space, position: Position) -> bool:
        if position.revision >= space.revision:
            return position == space.position
        return bool(self.one(sql.next_change, space.number, position.revision) == position)

    def changed_keys(self, space: Space, since: int) -> list[int] | None:
        if space.revision <= since:
            return []
        entries = self.run(sql.changes, space.number, since).fetchall()
        for previous, _, revision in entries:
            if previous > since:
                return None
            since = revision
        if since < space.revision:
            return None
        keys: list[int] = np.unique(np.frombuffer(b"".join(e[1] for e in entries), "<i8")).tolist()
        return keys

    def log_after(self, space: Space, since: int) -> Iterator[LogEntry]:
        rows = self.pages(sql.log_after, [space.number], [since], slice(1))
        for revision, previous, time, keys, notes in rows:
            read = msgspec.msgpack.decode(notes, type=Notes) if notes else Notes()
            yield LogEntry(revision, previous, time, np.frombuffer(keys, "<i8").tolist(), read)

    def versions(self, space: Space) -> annexes.Versions:
        return annexes.Versions(self, space)

    def opinions(self, space: Space) -> annexes.Opinions:
        return annexes.Opinions(self, space)

    def links(self, space: Space) -> annexes.Links:
        return annexes.Links(self, space)

    def artifacts(self, space: Space) -> annexes.Artifacts:
        return annexes.Artifacts(self, space)

    def keys(self) -> annexes.Keys:
        return annexes.Keys(self)

    def receipt(self, request_id: str) -> Receipt | None:
        row = self.one(sql.receipt, self._tenant, request_id.encode())
        return Receipt(row[0], bodies.unseal(row[1])) if row else None

    def advance(self) -> int:
        return int(self.one(sql.add_to_tenant, self._digest, 1, 0)[0])

    def add_space(self, name: str | None, shape: Shape, keep_until: int = 0) -> Space:
        space = Space(0, self._tenant.decode(), name, shape.model, shape.vector_size)
        space.keep_until, space.stamp = keep_until, new_stamp()
        (space.number,) = self.one(sql.add_space, *_row_of(space)[1:])
        return space

    def save_space(self, space: Space) -> None:
        self.run(sql.save_space, *_row_of(space))

    def change(self, space: Space, old: Sequence[Record], new: Sequence[Record]) -> None:
        freed = total(self.rows_among(sql.weigh_memories, [record.key for record in old]))
        if old:
            gone = {record.key for record in old}.difference(record.key for record in new)
            self._erase(space, sorted(gone))
        prefix = _NUMBER.pack(space.number)
        rows: list[tuple[Any, ...]] = [
            (
                record.key,
                space.number,
                prefix + (memory := record.memory).id.encode(),
                -times.created(memory),
                times.expires(memory),
                _packed(space, threads.spot(record)) if memory.thread else None,
                *_ranks(space, record),
                bodies.seal(memory.SerializeToString()),
                prefix + successor.encode() if (successor := memory.superseded_by) else None,
            )
            for record in pacing.paced(new)
        ]
        self.insert(sql.put_memories, rows)
        self.grow(weights.of(row[-2] for row in rows) - freed + self._tally(space, old, new))
        if any(record.damaged for record in old):
            self.recount(space)

    def recount(self, space: Space) -> None:
        counts: Counter[Label] = Counter()
        for batch in chunked(self.by_arrival(space, salvage=True), _COUNTED_AT_ONCE):
            counts.update(_labels(batch))
        self.shrink(sql.erase_tallies, space.number)
        self.grow(self._add_to_tallies(space, counts))

    def _erase(self, space: Space, keys: Sequence[int]) -> None:
        self.run_among(sql.erase_memories, keys)
        annexes.Eraser(self, space).erase_for(keys)

    def purge(self, space: Space, keys: Sequence[int], labels: Mapping[Label, int]) -> None:
        self.grow(self._add_to_tallies(space, {label: -count for label, count in labels.items()}))
        self._purge_rows(space, keys)

    def _purge_rows(self, space: Space, keys: Sequence[int]) -> None:
        self.grow(-total(self.rows_among(sql.weigh_memories, keys)))
        self._erase(space, keys)

    def _tally(self, space: Space, old: Sequence[Record], new: Sequence[Record]) -> int:
        gains = _labels(new)
        gains.subtract(_labels(old))
        return self._add_to_tallies(space, gains)

    def _add_to_tallies(self, space: Space, gains: Mapping[Label, int]) -> int:
        """Returns the weight that the counts have gained."""
        prefixes = {scope: scopes.prefix(scope).encode() for scope in {scope for scope, _ in gains}}
        rows = [
            (space.number, prefixes[scope], tag.encode(), gain)
            for (scope, tag), gain in gains.items()
            if gain
        ]
        # A row is new if it now counts only what was added.
        added, stored = set(rows), chain.from_iterable(self.inserting(sql.add_to_tallies, rows))
        weight = sum(row[-1] for row in stored if row[:-1] in added)
        shrunk = list({scope for _, scope, _, gain in rows if gain < 0})
        return weight - total(self.rows_among(sql.erase_empty_tallies, shrunk, [space.number]))

    def log(
        self, space: Space, revision: int, keys: Sequence[int], now: int, notes: Notes | None
    ) -> None:
        packed = np.array(keys, "<i8").tobytes()
        noted = msgspec.msgpack.encode(notes) if notes else b""
        row = space.number, revision, space.revision, now, packed, noted, space.stamp
        self.run(sql.add_change, *row)
        self.charge(weights.of_row(packed, noted))
        space.revision, space.stamp = revision, new_stamp()
        self.save_space(space)

    def keep_receipt(self, request_id: str, receipt: Receipt, now: int) -> None:
        name, sealed = request_id.encode(), (receipt.digest, bodies.seal(receipt.response))
        self.run(sql.add_receipt, self._tenant, name, now, *sealed)
        self.charge(weights.of_row(name, *sealed))

    def erase_receipts(self) -> None:
        self.shrink(sql.erase_receipts, self._tenant)

    def erase_some(self, space: Space) -> bool:
        keys = space.keys
        erased = self.shrink(sql.erase_first_memories, keys.start, keys.stop, _ERASED_AT_ONCE)
        if erased == _ERASED_AT_ONCE:
            return False
        if not annexes.Eraser(self, space).erase_some(_ERASED_AT_ONCE):
            return False
        for statement in (sql.erase_tallies, sql.erase_changes):
            self.shrink(statement, space.number)
        self.run(sql.erase_space, space.number)
        return True
