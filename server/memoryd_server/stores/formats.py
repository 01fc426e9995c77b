"""Checks a store's format, and brings the one before it up to date.

An upgrade is one transaction, which servers take in turn. So one that is killed leaves the old
format whole, and of several that start together only the first has anything to do.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import peewee
from peewee import Model, fn

from memoryd.v1 import memory_pb2
from memoryd_server.errors import Failure, SetupError
from memoryd_server.logs import log
from memoryd_server.model.records import new_stamp
from memoryd_server.stores import bodies, schema, weights
from memoryd_server.stores import statements as sql
from memoryd_server.stores.schema import ApiKey, Change, Memory, Receipt, Space, Tenant, Version

SETTING = "format_version"

_OLDEST = 2
# What format 3 added: a table, and columns with the value that the rows before it get.
_NEW_TABLE = schema.Piece
_NEW_COLUMNS: tuple[tuple[Any, int | bytes | None], ...] = (
    (Space.stamp, 0),
    (ApiKey.stamp, 0),
    (Change.previous_stamp, 0),
    (Version.pieces, b""),
    (Memory.superseded_by, None),
)
# A page is held whole, and a memory may be megabytes.
_PAGE_ROWS = 64
_PROGRESS_SECONDS = 2


def check(description: str, settings: dict[str, str]) -> int:
    """The store's format version, if this server can open it."""
    version = str(settings.get(SETTING))
    if not version.isdecimal():
        raise SetupError(f"{description} is damaged: it has no format version. Restore a backup.")
    if not _OLDEST <= int(version) <= schema.FORMAT_VERSION:
        newer = int(version) > schema.FORMAT_VERSION
        advice = "Upgrade memoryd." if newer else "CHANGELOG.md says how to move its data."
        raise SetupError(
            f"{description} has format version {version}, and this server reads versions "
            f"{_OLDEST} to {schema.FORMAT_VERSION}. {advice}"
        )
    return int(version)


def columns(table: type[Model], version: int) -> set[str]:
    """Those that the table has in a format."""
    names = {field.column_name for field in table._meta.sorted_fields}
    if version == schema.FORMAT_VERSION:
        return names
    added = {field.column_name for field, _ in _NEW_COLUMNS if field.model is table}
    return set() if table is _NEW_TABLE else names - added


def upgrade(database: peewee.Database, compiler: sql.Compiler, version: int) -> None:
    """Inside a transaction that keeps other servers' upgrades out."""
    if version == schema.FORMAT_VERSION:
        return
    steps: dict[str, Callable[[], None]] = {
        "adding columns": partial(_alter, database),
        "stamping spaces": partial(_stamp, compiler, Space.number),
        "stamping keys": partial(_stamp, compiler, ApiKey.id),
        "weighing the log": partial(_weigh, compiler, _log_weights),
        "weighing receipts": partial(_weigh, compiler, _receipt_weights),
        "reading memories": partial(_note_successors, compiler),
        "adding indexes": peewee.SchemaManager(Memory, database).create_indexes,
    }
    for number, (name, step) in enumerate(steps.items(), 1):
        log.warning("upgrading the store", step=f"{number} of {len(steps)}: {name}")
        step()
    compiler.run(sql.erase_setting, [SETTING])
    compiler.run(sql.add_setting, (SETTING, str(schema.FORMAT_VERSION)))


def _alter(database: peewee.Database) -> None:
    """Neither database rewrites its rows for a column with a constant default."""
    in_sqlite = isinstance(database, peewee.SqliteDatabase)
    blob, empty = ("BLOB", "x''") if in_sqlite else ("BYTEA", "''")
    kinds = {0: "BIGINT NOT NULL DEFAULT 0", b"": f"{blob} NOT NULL DEFAULT {empty}", None: blob}
    for field, value in _NEW_COLUMNS:
        alter = f"ALTER TABLE {field.model._meta.table_name}"
        database.execute_sql(f"{alter} ADD {field.column_name} {kinds[value]}")
        if not in_sqlite:
            # An older server that is still running then cannot write, as it would give no stamp.
            database.execute_sql(f"{alter} ALTER {field.column_name} DROP DEFAULT")
    peewee.SchemaManager(_NEW_TABLE, database).create_all()


def _memories(after: Any, limit: Any) -> Any:
    later = Memory.select(Memory.key, Memory.id, Memory.body).where(Memory.key > after)
    return later.order_by(Memory.key).limit(limit)


def _supersede(key: Any, successor: Any) -> Any:
    return Memory.update(superseded_by=successor).where(Memory.key == key)


def _note_successors(compiler: sql.Compiler) -> None:
    [(total,)] = compiler.run(lambda: Memory.select(fn.COUNT(Memory.key)), ()).fetchall()
    key, done, report_at = 0, 0, time.monotonic() + _PROGRESS_SECONDS
    while rows := compiler.run(_memories, (key, _PAGE_ROWS)).fetchall():
        for key, name, body in rows:
            # A damaged memory must not keep the others from being served.
            with suppress(Failure):
                memory = bodies.unpack(memory_pb2.Memory, body)
                if memory.superseded_by:
                    space = name.removesuffix(memory.id.encode())
                    compiler.run(_supersede, (key, space + memory.superseded_by.encode()))
        done += len(rows)
        if time.monotonic() > report_at:
            report_at = time.monotonic() + _PROGRESS_SECONDS
            log.warning("upgrading the store", step="reading memories", done=done, total=total)


def _stamp(compiler: sql.Compiler, name: Any) -> None:
    """Random, since two copies of an old store may have reached a revision by different writes."""
    table = name.model

    def stamped(row: Any, stamp: Any) -> Any:
        return table.update(stamp=stamp).where(name == row)

    for (row,) in compiler.run(lambda: table.select(name), ()).fetchall():
        compiler.run(stamped, (row, new_stamp()))


def _log_weights() -> Any:
    entries = Change.select(Space.tenant, fn.SUM(weights.OF_ROW[Change]))
    return entries.join(Space, on=Change.space == Space.number).group_by(Space.tenant)


def _receipt_weights() -> Any:
    return Receipt.select(Receipt.tenant, fn.SUM(weights.OF_ROW[Receipt])).group_by(Receipt.tenant)


def _weigh(compiler: sql.Compiler, sums: sql.Statement) -> None:
    for tenant, weight in compiler.run(sums, ()).fetchall():
        compiler.run(sql.add_to_tenant, (Tenant.digest_of(tenant), 0, int(weight))).fetchall()
