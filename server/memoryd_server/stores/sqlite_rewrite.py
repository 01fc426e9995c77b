"""Writes a SQLite file anew, in one transaction. No other connection may have it open."""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import pysqlite3

from memoryd_server.errors import SetupError
from memoryd_server.logs import log

DRAFT_NAME = "memoryd.new"


def make_shrinkable(path: Path) -> None:
    """For a file that was made without the means. What stops it leaves it for a later start."""

    def copy(database: Any, draft: Path) -> None:
        log.warning("upgrading the store", step="writing it anew")
        database.execute("PRAGMA auto_vacuum = incremental")
        # A plain VACUUM would hold the whole copy in RAM.
        database.execute("VACUUM INTO ?", [str(draft)])

    try:
        _rewrite(path, copy)
    except (pysqlite3.Error, SetupError) as error:
        if getattr(error, "sqlite_errorname", "") != "SQLITE_BUSY":
            log.warning("the store cannot shrink yet", cause=str(error))


def from_rows(path: Path) -> None:
    """Reads no index, so it mends one that is too damaged for SQLite to drop."""

    def copy(database: Any, draft: Path) -> None:
        [(page_size,)] = database.execute("PRAGMA page_size")
        own = "sql IS NOT NULL AND name != 'sqlite_sequence'"
        with closing(pysqlite3.connect(draft, isolation_level=None)) as new:
            new.executescript(f"PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = incremental")
            new.executescript("PRAGMA journal_mode = off; PRAGMA secure_delete = on; BEGIN")
            for (definition,) in database.execute(f"SELECT sql FROM sqlite_schema WHERE {own}"):
                new.execute(definition)
            # The sequences go last, since inserting a row moves its table's on.
            tables = "SELECT name FROM sqlite_schema WHERE type = 'table'"
            for (table,) in database.execute(f"{tables} ORDER BY name = 'sqlite_sequence'"):
                rows = database.execute(f'SELECT * FROM "{table}" NOT INDEXED')
                values = ", ".join("?" * len(rows.description))
                new.execute(f'DELETE FROM "{table}"')
                new.executemany(f'INSERT INTO "{table}" VALUES ({values})', rows)
            new.execute("COMMIT")

    _rewrite(path, copy)


def _rewrite(path: Path, copy: Callable[[Any, Path], None]) -> None:
    uri, draft = f"{path.absolute().as_uri()}?mode=rw", path.with_name(DRAFT_NAME)
    with closing(pysqlite3.connect(uri, 0, uri=True, isolation_level=None)) as database:
        database.executescript("PRAGMA locking_mode = exclusive; BEGIN IMMEDIATE; COMMIT")
        database.executescript("PRAGMA synchronous = full; PRAGMA fullfsync = on")
        draft.unlink(missing_ok=True)
        [(size,)] = database.execute(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        # For the copy and for the write-ahead log, with room to spare.
        if shutil.disk_usage(path.parent).free < 3 * size:
            raise SetupError(f"writing {path} anew takes {3 * size:,} bytes of free disk")
        try:
            draft.touch(0o600)
            copy(database, draft)
            new = pysqlite3.connect(f"{draft.absolute().as_uri()}?immutable=1", uri=True)
        finally:
            draft.unlink(missing_ok=True)
        with closing(new):
            new.backup(database)
