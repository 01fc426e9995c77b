"""Writes a SQLite file anew, once, if it was made without the means to shrink."""

import shutil
from contextlib import closing
from pathlib import Path

import pysqlite3

from memoryd_server.logs import log


def make_shrinkable(path: Path, draft: Path) -> None:
    """It is one transaction, and is left for a later start while another process has the file."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        with closing(pysqlite3.connect(uri, 0, uri=True, isolation_level=None)) as database:
            database.executescript("PRAGMA locking_mode = exclusive; BEGIN IMMEDIATE; COMMIT")
            [(size,)] = database.execute(
                "SELECT (page_count - freelist_count) * page_size"
                " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            if shutil.disk_usage(path.parent).free < 3 * size:
                log.warning("the store cannot shrink until a start finds room", needed=3 * size)
                return
            log.warning("upgrading the store", step="writing it anew", bytes=size)
            database.executescript("PRAGMA auto_vacuum = incremental; PRAGMA synchronous = full")
            try:
                draft.unlink(missing_ok=True)
                draft.touch(0o600)
                # A plain VACUUM would hold the whole copy in RAM.
                database.execute("VACUUM INTO ?", [str(draft)])
                copy = pysqlite3.connect(f"{draft.absolute().as_uri()}?immutable=1", uri=True)
            finally:
                draft.unlink(missing_ok=True)
            with closing(copy):
                copy.backup(database)
    except pysqlite3.Error as error:
        if error.sqlite_errorname != "SQLITE_BUSY":
            log.warning("the store was not written anew", cause=error.sqlite_errorname)
