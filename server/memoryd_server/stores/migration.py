"""Copies one SQL store into another, row for row, so that revisions and receipts keep working."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import xxhash
from peewee import SQL, Model, Tuple, chunked, fn

from memoryd_server import limits
from memoryd_server.errors import SetupError
from memoryd_server.model.batches import by_bytes
from memoryd_server.ports.store import Totals
from memoryd_server.stores import schema
from memoryd_server.stores import statements as sql
from memoryd_server.stores.sql import SqlStore, new_identity

Table = type[Model]
Row = Sequence[Any]
# Takes the rows done and the total. Each row is counted when copied, and again when checked.
Progress = Callable[[int, int], None]

_TABLES = [table for table in schema.TABLES if table is not schema.Setting]
# Every write leaves a receipt or takes a revision.
_WITNESSES = (schema.Receipt, schema.Tenant)
_FIRST_PAGE_ROWS = 8
_PAGE_ROWS = 256
_BATCH_BYTES = 16 * limits.MIB


class _Checksum:
    def __init__(self) -> None:
        self._count = 0
        self._hash = xxhash.xxh3_128()

    def adding(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            self._count += 1
            self._hash.update(msgspec.msgpack.encode(row))
            yield row

    def describes(self, rows: Iterable[Row]) -> bool:
        other = _Checksum()
        count = sum(1 for _ in other.adding(rows))
        return (count, other._hash.digest()) == (self._count, self._hash.digest())


def migrate(source: SqlStore, target: SqlStore, progress: Progress) -> Totals:
    """The target gets an identity of its own, last of all: no index of the source fits it."""
    source.finish_purges()
    with source.read(""):
        empty = not row_count(source, schema.Tenant)
    if empty:
        raise SetupError(f"{source.description} is empty. Check --store and --data.")
    _clear(target)
    checksums = {table: _Checksum() for table in _TABLES}
    with source.read(""):
        meter = Meter(2 * sum(row_count(source, table) for table in _TABLES), progress)
        for table, checksum in checksums.items():
            _insert(target, table, meter.passing(checksum.adding(all_rows(source, table))))

    with target.read(""):
        for table, checksum in checksums.items():
            if not checksum.describes(meter.passing(all_rows(target, table))):
                raise SetupError(
                    f"the table {table._meta.table_name} did not read back from "
                    f"{target.description} as it was written. The copy will not be served."
                )
    source.check_unused()
    with source.read(""):
        if not all(checksums[table].describes(all_rows(source, table)) for table in _WITNESSES):
            raise SetupError(
                f"{source.description} was written to during the copy. Stop whatever uses it, "
                "and run this again."
            )

    with target.transaction(target.begin_write):
        target.settle_copy()
        target.compiler.run(sql.add_setting, new_identity())
    return target.totals()


class Meter:
    def __init__(self, total: int, progress: Progress) -> None:
        self._done, self._total, self._progress = 0, total, progress

    def passing(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if not self._done % _PAGE_ROWS:
                self._progress(self._done, self._total)
            self._done += 1
            yield row


def _clear(target: SqlStore) -> None:
    """An interrupted run starts again, since the source may have been served meanwhile."""
    with target.transaction(target.begin_write):
        if not target.half_copied and row_count(target, schema.Tenant):
            raise SetupError(f"{target.description} holds data. Migrate to an empty store.")
        target.compiler.run(sql.erase_setting, [schema.IDENTITY])
        for table in _TABLES:
            target.compiler.run(lambda table=table: table.delete(), ())


def row_count(store: SqlStore, table: Table) -> int:
    rows = store.compiler.run(lambda: table.select(fn.COUNT(SQL("*"))), ()).fetchall()
    return int(rows[0][0])


def all_rows(store: SqlStore, table: Table) -> Iterator[Row]:
    """In order of primary key, which is the same in every database."""
    names = table._meta.sorted_field_names
    places = [names.index(field.name) for field in table._meta.get_primary_keys()]
    after: list[Any] = []
    limit = _FIRST_PAGE_ROWS
    while rows := store.compiler.run(_page(table), [limit, *after]).fetchall():
        yield from rows
        # A page is held whole, and rows may be megabytes each.
        limit = min(_PAGE_ROWS, 1 + _BATCH_BYTES // (1 + max(map(_size, rows))))
        after = [rows[-1][place] for place in places]


@cache
def _page(table: Table) -> sql.Statement:
    key = table._meta.get_primary_keys()

    def statement(limit: Any, *after: Any) -> Any:
        rows = table.select(*table._meta.sorted_fields).order_by(*key).limit(limit)
        return rows.where(Tuple(*key) > Tuple(*after)) if after else rows

    return statement


def _insert(store: SqlStore, table: Table, rows: Iterable[Row]) -> None:
    fields = table._meta.sorted_fields

    def statement(*values: Any) -> Any:
        return table.insert_many(list(chunked(values, len(fields))), fields).returning()

    for batch in by_bytes(rows, _size, _BATCH_BYTES):
        with store.transaction(store.begin_write) as view:
            view.insert(statement, batch)


def _size(row: Row) -> int:
    return sum(len(value) if isinstance(value, bytes) else 8 for value in row)
