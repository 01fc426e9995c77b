"""Gives ids to rows that have none, and notices an id that comes twice."""

import sqlite3
from typing import Any

import msgspec
import xxhash

from memoryd.times import format_time
from memoryd_server.importing.rows import NOT_TEXT, BadRow, shown

_CACHE_KIB = 32 * 1024
_HALF_RANGE = 1 << 63


def _plain(value: Any) -> str:
    """What JSON has no spelling for: a vector, and a time with nanoseconds."""
    if hasattr(value, "dtype"):
        return xxhash.xxh3_128_hexdigest(value)
    if hasattr(value, "nanosecond"):
        return format_time(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_canonical = msgspec.json.Encoder(enc_hook=_plain, order="sorted").encode


def digest(value: Any) -> str:
    """Ids are made from this, so a change to it would make earlier imports come in twice."""
    try:
        return xxhash.xxh3_128_hexdigest(_canonical(value))
    except UnicodeError:
        raise BadRow(f"{NOT_TEXT}, or mend its half of a surrogate pair") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRow(f"the row cannot be stored as JSON: {error}") from None


class Identities:
    """The ids of one run. They are kept on disk, so that no file is too long for memory."""

    def __init__(self) -> None:
        # With no name, the database is a temporary file that even a killed process leaves none of.
        self._database = sqlite3.connect("")
        self._execute = self._database.cursor().execute
        self._execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("CREATE TABLE seen (id INTEGER PRIMARY KEY, digest INTEGER)")
        self._execute("CREATE TABLE copies (digest TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID")

    def close(self) -> None:
        self._database.close()

    def start_file(self) -> None:
        """A row's id does not depend on which files were named before its own."""
        self._execute("DELETE FROM copies")

    def admit(self, fields: dict[str, Any], turn: int) -> bool:
        """Sets a missing id. False if the run has had this very memory already."""
        row = digest({name: value for name, value in fields.items() if _is_set(value)})
        if "id" not in fields:
            fields["id"] = self._new_id(fields, row, turn)
        key = xxhash.xxh3_64_intdigest(fields["id"].encode()) - _HALF_RANGE
        mark = int(row[:15], 16)
        if self._execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, mark)).rowcount:
            return True
        if self._execute("SELECT digest FROM seen WHERE id = ?", (key,)).fetchone() != (mark,):
            raise BadRow(
                f"an earlier row has the id {shown(fields['id'])} and other fields, and it stays "
                "(--map id= gives every row an id of its own)"
            )
        return False

    def _new_id(self, fields: dict[str, Any], row: str, turn: int) -> str:
        if turn:
            # Listings order equal times by id, so an export keeps the conversation's order too.
            return f"{digest(fields.get('thread'))[:8]}-{turn:07}-{row[:24]}"
        if self._execute("INSERT OR IGNORE INTO copies VALUES (?, 1)", (row,)).rowcount:
            return row
        self._execute("UPDATE copies SET count = count + 1 WHERE digest = ?", (row,))
        [count] = self._execute("SELECT count FROM copies WHERE digest = ?", (row,)).fetchone()
        return f"{row}-{count}"


def _is_set(value: Any) -> bool:
    return not (type(value) in (dict, list) and not value)
