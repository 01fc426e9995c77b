"""Rebuilds the damaged indexes of a SQLite file from its tables.

An index and a table that disagree look the same whichever of them is damaged. So the table is
first held against what else the store knows, lest a wrong row be made to look right. A
memory's body has a checksum, so the columns that repeat it are set right from there.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pysqlite3

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.errors import Failure, SetupError
from memoryd_server.model import scopes, times
from memoryd_server.model.records import ARRIVAL_BITS
from memoryd_server.stores import bodies, schema, sqlite_rewrite
from memoryd_server.stores.sqlite_base import PATIENCE_SECONDS, translate

# The memory that a row is filed under.
_OWNER = f"""SELECT 1 FROM spaces JOIN memories AS owner
    ON owner.key = (spaces.number << {ARRIVAL_BITS}) + ({{0}} & {2**ARRIVAL_BITS - 1})
    WHERE {{0}} >> {ARRIVAL_BITS} IN (spaces.number, spaces.inherited)"""
# A space that waits to be erased loses its memories first.
_LIVE = f"{{0}} >> {ARRIVAL_BITS} NOT IN (SELECT number FROM spaces WHERE name IS NULL)"


def _unowned(column: str, condition: str = "") -> str:
    return f"({_LIVE} AND NOT EXISTS ({_OWNER} {condition}))".format(f"it.{column}")


# For each table, the rows that cannot be right.
_WRONG = {
    "spaces": "digest(tenant) NOT IN (SELECT +digest FROM tenants)",
    "versions": _unowned("key"),
    "feedback": _unowned("key"),
    "edges": _unowned("source", "AND substr(owner.id, 5) = it.from_id")
    + " OR "
    + _unowned("target", "AND substr(owner.id, 5) = it.to_id"),
    "changes": "revision <= previous OR space NOT IN (SELECT number FROM spaces)",
    "chunks": "blob NOT IN (SELECT number FROM artifacts)",
}


def rebuild_indexes(path: Path) -> list[str]:
    """The tables whose indexes it rebuilt. If that would not mend the file, it changes nothing."""
    refusal = SetupError(f"{path} is damaged in more than its indexes. Restore it from a backup.")
    try:
        with _connect(path, "ro") as reader:
            reader.execute("BEGIN")
            tables = [table for table in _tables(reader) if not _passes(reader, table)]
            if not all(_is_sound(reader, table) for table in tables):
                raise refusal
            misfits = list(_misfits(reader)) if "memories" in tables else []
            reader.rollback()
            # While the reader is open, closing another connection leaves the log alone.
            is_mended = _reindex(path, tables, misfits) if tables else _passes(reader)
        if not is_mended:
            if misfits or not tables:
                raise refusal
            sqlite_rewrite.from_rows(path)
        return tables
    except (pysqlite3.Error, UnicodeError) as error:
        failure = translate(error, False)
        if failure and failure.reason != bodies.damaged().reason:
            raise SetupError(f"cannot rebuild the indexes of {path}: {error}") from error
        raise refusal from error


def _reindex(path: Path, tables: list[str], misfits: list[list[Any]]) -> bool:
    with _connect(path, "rw") as writer:
        writer.executescript("PRAGMA secure_delete = on; PRAGMA synchronous = full")
        writer.execute("BEGIN IMMEDIATE")
        try:
            # SQLite otherwise refuses to change a row that is missing from an index.
            writer.execute("PRAGMA writable_schema = on")
            writer.executemany(_REFIT, misfits)
            writer.execute("PRAGMA writable_schema = off")
            for table in tables:
                writer.execute(f'REINDEX main."{table}"')
        except pysqlite3.DatabaseError as error:
            if not error.sqlite_errorname.startswith("SQLITE_CORRUPT"):
                raise
            return False
        if is_whole := _passes(writer):
            writer.execute("COMMIT")
        return is_whole


def _connect(path: Path, mode: str) -> closing[Any]:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    connection = pysqlite3.connect(uri, PATIENCE_SECONDS, uri=True, isolation_level=None)
    connection.create_function("digest", 1, schema.Tenant.digest_of)
    return closing(connection)


def _tables(connection: Any) -> list[str]:
    indexed = "SELECT DISTINCT tbl_name FROM sqlite_schema WHERE type = 'index'"
    return [name for (name,) in connection.execute(indexed) if name.isidentifier()]


def _passes(connection: Any, table: str = "") -> bool:
    with suppress(pysqlite3.DatabaseError):
        check = f"PRAGMA integrity_check('{table}')" if table else "PRAGMA integrity_check(1)"
        return bool(connection.execute(check).fetchall() == [("ok",)])
    return False


def _is_sound(connection: Any, table: str) -> bool:
    """Reads the table itself, and never through the indexes that are in doubt."""
    rows = f'"{table}" AS it NOT INDEXED'
    [own] = connection.execute(f"SELECT count(*), sum(rowid % 1000003) FROM {rows}")
    indexed = list(_as_indexed(connection, table))
    # An index with more entries knows of rows that the table has lost.
    if any(count > own[0] for count, _ in indexed):
        return False
    if table == "memories":
        return own in indexed
    if table == "tallies":
        return _counts_agree(connection)
    wrong = f"SELECT 1 FROM {rows} WHERE {_WRONG.get(table, 'false')} LIMIT 1"
    return not connection.execute(wrong).fetchall()


def _as_indexed(connection: Any, table: str) -> Iterator[tuple[int, int]]:
    """The number of rows and a sum of their keys, by each whole index that can be read."""
    whole = "SELECT name FROM pragma_index_list(?) WHERE NOT partial"
    for (index,) in connection.execute(whole, [table]).fetchall():
        with suppress(pysqlite3.DatabaseError):
            entries = f'"{table}" INDEXED BY "{index}"'
            yield from connection.execute(f"SELECT count(*), sum(rowid % 1000003) FROM {entries}")


_MEMORIES = "SELECT key, space, id, age, expires, body FROM memories NOT INDEXED"
_REFIT = "UPDATE memories SET space = ?, id = ?, age = ?, expires = ? WHERE key = ?"


def _misfits(connection: Any) -> Iterator[list[Any]]:
    """For each memory whose columns do not say what its body does: the right ones, and its key."""
    for key, *columns, body in connection.execute(_MEMORIES):
        # One with a damaged body has no say.
        with suppress(Failure):
            memory, space = bodies.unpack(Memory, body), key >> ARRIVAL_BITS
            name = space.to_bytes(4) + memory.id.encode()
            if columns != (right := [space, name, -times.created(memory), times.expires(memory)]):
                yield [*right, key]


def _counts_agree(connection: Any) -> bool:
    named = "space IN (SELECT number FROM spaces WHERE name IS NOT NULL)"
    counts: Counter[tuple[int, bytes, bytes]] = Counter()
    stored = f"SELECT space, body FROM memories WHERE {named}"
    if "purged" in {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}:
        stored += " AND key NOT IN purged"
    for space, body in connection.execute(stored):
        with suppress(Failure):
            memory = bodies.unpack(Memory, body)
            scope = scopes.prefix(memory.scope).encode()
            counts.update((space, scope, tag.encode()) for tag in {"", *memory.tags})
    rows = connection.execute(
        f"SELECT space, scope, tag, count FROM tallies NOT INDEXED WHERE {named}"
    )
    return counts <= Counter({row[:3]: row[3] for row in rows})
