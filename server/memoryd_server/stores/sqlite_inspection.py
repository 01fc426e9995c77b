"""Looks for damage in a SQLite file, through a connection that cannot change it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pysqlite3

from memoryd_server.model.records import ARRIVAL_BITS
from memoryd_server.stores import formats, schema

COMMITS = "commits"

# What SQLite's own check cannot know: each query finds the rows that disagree with the others.
_AGREEMENTS = {
    "a space's counts disagree with its memories": """
        SELECT 1 FROM spaces WHERE name IS NOT NULL
        AND (SELECT count(*) FROM memories WHERE space = number AND {counted})
            != (SELECT total(count) FROM tallies WHERE space = number AND tag = x'')""",
    "a space would give out a key again": f"""
        SELECT 1 FROM spaces WHERE name IS NOT NULL AND EXISTS (
            SELECT 1 FROM memories WHERE key >= (number << {ARRIVAL_BITS}) + arrivals
            AND key < (number + 1) << {ARRIVAL_BITS})""",
    "a space is ahead of its tenant": """
        SELECT 1 FROM spaces JOIN tenants ON tenants.digest = digest(tenant)
        WHERE spaces.revision > tenants.revision""",
}


class Inspection:
    """Its methods raise the driver's errors, where damage stops even the reading."""

    def __init__(self, path: Path, busy_ms: int) -> None:
        self._description = str(path)
        self._connection = pysqlite3.connect(
            f"{path.absolute().as_uri()}?mode=ro", busy_ms / 1000, uri=True, check_same_thread=False
        )
        self._connection.text_factory = lambda text: text.decode(errors="replace")
        self._connection.create_function("digest", 1, schema.Tenant.digest_of)

    def _rows(self, query: str) -> list[Any]:
        return list(self._connection.execute(query))

    def quick_faults(self) -> Iterator[str]:
        """Takes no longer for a large store. Another format's tables are not ours to judge."""
        version = schema.FORMAT_VERSION
        for table in schema.TABLES:
            name = table._meta.table_name
            columns = [row[1] for row in self._rows(f"PRAGMA table_info({name})")]
            if not formats.columns(table, version) <= {*columns}:
                yield f"the table {name} is missing or altered"
            if table is schema.Setting:
                version = formats.check(self._description, self._settings())

    def _settings(self) -> dict[str, str]:
        return dict(self._rows("SELECT name, value FROM memoryd"))

    def commits(self) -> int:
        count = str(self._settings().get(COMMITS))
        return int(count) if count.isdecimal() else 0

    def can_shrink(self) -> bool:
        return self._rows("PRAGMA auto_vacuum") != [(0,)]

    def page_faults(self) -> Iterator[str]:
        """Reads every page."""
        if self._rows("PRAGMA integrity_check(1)") != [("ok",)]:
            yield "it fails SQLite's integrity check"

    def row_faults(self) -> Iterator[str]:
        has_purged = self._rows("PRAGMA table_info(purged)")
        for fault, query in _AGREEMENTS.items():
            if self._rows(query.format(counted="key NOT IN purged" if has_purged else "true")):
                yield fault

    def interrupt(self) -> None:
        """From any thread. It stops only the query that is running."""
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()
