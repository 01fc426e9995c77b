"""Lets SQLite's one writer erase any number of memories atomically, and yet in short turns.

A purge commits its log entry, its counts and the keys of its memories. From then on, reads leave
out every row of those keys. The rows are erased in later transactions, and the tenant's writes
wait for the last: so no write meets a row that reads cannot see.
"""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from memoryd_server.model.records import Space
from memoryd_server.stores.statements import Compiler
from memoryd_server.stores.transaction import Transaction

TABLES = {
    "purges": "(tenant BLOB PRIMARY KEY, space INTEGER NOT NULL)",
    # Each memory's key, and the one that its versions and edges are filed under.
    "purged": "(key INTEGER PRIMARY KEY)",
}

# The columns by which a table's rows belong to a memory.
_OWNERS = {
    "memories": ("key",),
    "versions": ("key",),
    "feedback": ("key",),
    "edges": ("source", "target"),
    "artifacts": ("memory",),
}
_TURN_SECONDS = 0.04
_FIRST_KEYS, _MOST_KEYS = 16, 512


@lru_cache(1024)
def hiding(statement: str) -> str:
    """A query that leaves out purged rows: each table that it names is shadowed by a filter."""
    shadows = [
        f"{table} AS NOT MATERIALIZED (SELECT * FROM main.{table} AS owned WHERE "
        + " AND ".join(
            f"NOT EXISTS (SELECT 1 FROM purged WHERE purged.key = owned.{column})"
            for column in columns
        )
        + ")"
        for table, columns in _OWNERS.items()
        if f'"{table}"' in statement
    ]
    is_query = shadows and statement.startswith("SELECT")
    return f"WITH {', '.join(shadows)} {statement}" if is_query else statement


class PurgingTransaction(Transaction):
    # Whether it has left rows for later transactions to erase.
    left_rows = False

    def __init__(self, plain: Compiler, hiding: Compiler, tenant: str, connection: Any) -> None:
        super().__init__(plain, tenant)
        self._hiding = hiding
        self._execute = connection.execute

    def _purge_rows(self, space: Space, keys: Sequence[int]) -> None:
        """Erases for one turn, and hides the rest."""
        done = self._for_a_turn(space, lambda start, count: keys[start : start + count])
        if rest := keys[done:]:
            hidden = msgspec.json.encode(_with_filed(space, rest)).decode()
            self._execute("INSERT INTO purged SELECT value FROM json_each(?)", [hidden])
            self._execute("INSERT INTO purges VALUES (?, ?)", [self._tenant, space.number])
            self._compiler, self.left_rows = self._hiding, True

    def unfinished_purge(self) -> int | None:
        """Its space's number."""
        rows = self._execute("SELECT space FROM purges WHERE tenant = ?", [self._tenant]).fetchall()
        return rows[0][0] if rows else None

    def go_on_purging(self, number: int) -> bool:
        """Erases for one turn, and says whether that was the last."""
        space = self.space_by_number(number)
        assert space

        def take(_: int, count: int) -> list[int]:
            first = "SELECT key FROM purged WHERE key >= ? AND key < ? LIMIT ?"
            rows = self._execute(first, [space.keys.start, space.keys.stop, count])
            keys = [key for (key,) in rows]
            taken = msgspec.json.encode(_with_filed(space, keys)).decode()
            self._execute(
                "DELETE FROM purged WHERE key IN (SELECT value FROM json_each(?))", [taken]
            )
            return keys

        if self._for_a_turn(space, take) or not self.artifacts(space).erase_some_loose(0):
            return False
        self._execute("DELETE FROM purges WHERE tenant = ?", [self._tenant])
        return True

    def _for_a_turn(self, space: Space, take: Callable[[int, int], Sequence[int]]) -> int:
        """Erases the keys that it takes. A memory may be megabytes, so it starts with few."""
        done, count, until = 0, _FIRST_KEYS, time.monotonic() + _TURN_SECONDS
        while keys := take(done, count):
            super()._purge_rows(space, keys)
            done, count = done + len(keys), min(2 * count, _MOST_KEYS)
            if time.monotonic() > until:
                break
        return done


def _with_filed(space: Space, keys: Sequence[int]) -> Sequence[int]:
    shift = space.family_keys.start - space.keys.start
    return [*keys, *(key + shift for key in keys)] if shift else keys
