"""Finds a SQL store's damaged rows, beside any servers, and mends those with one wrong bit."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import count, takewhile
from typing import Any, NamedTuple, cast

from peewee import Tuple

from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd_server.errors import Failure
from memoryd_server.model import artifacts
from memoryd_server.model.records import ARRIVAL_BITS
from memoryd_server.ports.store import NO_TENANT, Writer
from memoryd_server.stores import bodies, migration, salvage, weights
from memoryd_server.stores import statements as sql
from memoryd_server.stores.annexes import pieces
from memoryd_server.stores.annexes.artifacts import read_chunk
from memoryd_server.stores.annexes.keys import void
from memoryd_server.stores.schema import (
    ApiKey,
    Blob,
    Memory,
    Opinion,
    Piece,
    Receipt,
    Space,
    Version,
)
from memoryd_server.stores.sql import SqlStore
from memoryd_server.stores.transaction import Transaction

# By the names of their columns.
Row = dict[str, Any]

# The columns that have checksums, each table's after those that reading it depends on.
_CHECKED: dict[Any, tuple[str, tuple[Any, ...]]] = {
    Space: ("policy", (Space.policy,)),
    ApiKey: ("key", (ApiKey.body,)),
    Memory: ("memory", (Memory.body,)),
    Piece: ("version", (Piece.data,)),
    Version: ("version", (Version.body, Version.pieces)),
    Opinion: ("feedback", (Opinion.body,)),
    Blob: ("artifact", (Blob.body,)),
    Receipt: ("receipt", (Receipt.response,)),
}
_MAY_BE_EMPTY = {"policy", "pieces"}
_SPACE_NUMBER_BYTES = 4


class Damage(NamedTuple):
    # Such as "memory" or "version".
    kind: str
    tenant: str
    space: str
    # The id of the memory that it is or belongs to, or else its own name.
    name: str
    mended: bool
    table: Any
    row: Row

    def __str__(self) -> str:
        what = self.kind
        if self.table in (Version, Opinion):
            what = f"{what} {self.row['number']} of the memory"
        elif self.table is Piece:
            what = "part of a version of the memory"
        places = (what, self.name), ("in the space", self.space), ("of the tenant", self.tenant)
        named = " ".join(f"{words} {name!r}" for words, name in places if name)
        return named if self.name else f"{what} {named}"


class Repair:
    def __init__(self, store: SqlStore, progress: Callable[[int, int], None]) -> None:
        """`progress` takes the rows done and the total."""
        self._store = store
        self._progress = progress

    def run(self) -> Iterator[Damage]:
        """No transaction is open while it yields."""
        store = self._store
        store.finish_purges()
        with store.read(NO_TENANT):
            total = sum(migration.row_count(store, table) for table in _CHECKED)
        meter = migration.Meter(total, self._progress)
        for table in _CHECKED:
            names = table._meta.sorted_field_names
            with store.read(NO_TENANT) as view:
                stored = meter.passing(migration.all_rows(store, table))
                rows = (dict(zip(names, row, strict=True)) for row in stored)
                found = [row for row in rows if not _is_whole(view, table, row)]
            for row in found:
                if damage := self._mend(table, row):
                    yield damage

    def _mend(self, table: Any, row: Row) -> Damage | None:
        kind, columns = _CHECKED[table]
        with self._store.read(NO_TENANT) as view:
            place = _place(view, table, row)
        if place is None:
            return None
        for column in columns:
            value, is_sound = row[column.name], partial(_is_sound, column, row)
            if not is_sound(value) and (right := salvage.corrected(value, is_sound)):
                self._store.write(place[0], partial(_replace, column, dict(row), right))
                row[column.name] = right
        with self._store.read(NO_TENANT) as view:
            mended = _is_whole(view, table, row)
        # A piece that stays damaged is named with each version that has it.
        return Damage(kind, *place, mended, table, row) if mended or table is not Piece else None


def announce_key(damage: Damage, writer: Writer) -> None:
    """Servers read a mended key again only if it has a new revision."""
    for _, key in writer.keys().changed_from(damage.row["revision"]):
        if key.id == damage.name:
            writer.keys().put(key, writer.advance())


def erase(damage: Damage, writer: Writer) -> None:
    """Any row but a memory, whose erasure must be logged."""
    view, table, row = cast(Transaction, writer), damage.table, damage.row
    if table is Space:
        _replace(Space.policy, row, b"", writer)
    elif table is ApiKey:
        view.keys().put(void(damage.name), view.advance())
    elif table in (Opinion, Receipt):
        view.shrink(_erase_row(table), *_primary_key(table, row))
    elif space := view.space(damage.space):
        if table is Blob:
            view.artifacts(space).loosen(damage.name)
        else:
            # With those before it, as a history has no gaps.
            view.versions(space).erase_through(row["key"], row["number"])


def _is_sound(column: Any, row: Row, value: object) -> bool:
    if column is Piece.data:
        return isinstance(value, bytes) and pieces.digest_of(value) == row["digest"]
    if value == b"" and column.name in _MAY_BE_EMPTY:
        return True
    try:
        bodies.unseal(value)
    except Failure:
        return False
    return True


def _is_whole(view: Transaction, table: Any, row: Row) -> bool:
    if table is Blob and row["key"] is None:
        return True
    if not all(_is_sound(column, row, row[column.name]) for column in _CHECKED[table][1]):
        return False
    with suppress(Failure):
        if table is Version and row["pieces"]:
            pieces.joined(view, row["key"], row["pieces"])
        if table is Blob:
            measure, chunk = artifacts.Measure(), partial(read_chunk, view, row["number"])
            for data in takewhile(bool, map(chunk, count())):
                measure.add(data or b"")
            measure.settle(bodies.unpack(Artifact, row["body"]))
        return True
    return False


def _space_of(number: Any) -> Any:
    own = (Space.number == number) | (Space.inherited == number)
    return Space.select(Space.tenant, Space.name, Space.number).where(
        own, Space.name.is_null(False)
    )


def _id_of(key: Any) -> Any:
    return Memory.select(Memory.id).where(Memory.key == key)


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _place(view: Transaction, table: Any, row: Row) -> tuple[str, str, str] | None:
    """The row's tenant, space and name. None if it only waits to be erased."""
    if table is ApiKey:
        return NO_TENANT, "", _text(row["id"])
    if table is Receipt:
        return _text(row["tenant"]), "", _text(row["request_id"]).rpartition("\0")[2]
    if table is Space:
        return _text(row["tenant"]), _text(row["name"] or b""), ""
    family, arrival = (row["family"], 0) if table is Blob else divmod(row["key"], 1 << ARRIVAL_BITS)
    if (space := view.one(_space_of, family)) is None:
        return None
    tenant, name, number = space
    if table is Blob:
        return _text(tenant), _text(name), _text(row["key"])
    if table is Memory and number != family:
        return None
    owner = view.one(_id_of, (number << ARRIVAL_BITS) + arrival)
    return owner and (_text(tenant), _text(name), _text(owner[0][_SPACE_NUMBER_BYTES:]))


def _primary_key(table: Any, row: Row) -> list[Any]:
    return [row[field.name] for field in table._meta.get_primary_keys()]


def _named(table: Any, key: Any) -> Any:
    return Tuple(*table._meta.get_primary_keys()) == Tuple(*key)


@cache
def _erase_row(table: Any) -> sql.Statement:
    return lambda *key: weights.deletion(table, _named(table, key))


@cache
def _update(table: Any, name: str) -> sql.Statement:
    column = getattr(table, name)
    return lambda old, new, *key: table.update({column: new}).where(
        _named(table, key), column == old
    )


def _replace(column: Any, row: Row, value: bytes, writer: Writer) -> None:
    """Unless a server has written the row meanwhile."""
    table, view = column.model, cast(Transaction, writer)
    view.run(_update(table, column.name), row[column.name], value, *_primary_key(table, row))
