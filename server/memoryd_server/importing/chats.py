"""Chat transcripts. Each message is a memory, and each conversation a thread."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

import xxhash

from memoryd_server.importing.columns import NESTED, assign
from memoryd_server.importing.rows import Row
from memoryd_server.importing.settings import Settings

ROLE_NAMES = frozenset(("role", "Role", "ROLE"))

_REPLIERS = ("assistant", "ai", "model")
_ROLES = (*_REPLIERS, "user", "human", "system", "developer", "tool", "function")
_OPENING_MESSAGES = 8


def role(record: Any) -> str:
    if isinstance(record, dict):
        for name in ROLE_NAMES & record.keys():
            return str(record[name]).lower()
    return ""


def is_message(record: Any) -> bool:
    """A column named "role" may as well be someone's job. mem0 gives its memories a role too."""
    return role(record) in _ROLES and "memory" not in record


class Chats:
    """The conversations of one file."""

    def __init__(self, file: str, settings: Settings) -> None:
        self._file = PurePath(file).name.partition(".")[0]
        self._columns = lru_cache(maxsize=256)(lambda names: assign(names, settings))
        self._mapped = settings.columns
        self._openings = Counter[str]()
        self._turns = Counter[str]()

    def conversation(self, messages: Iterable[Row], shared: dict[str, Any]) -> Iterator[Row]:
        """`shared` is what the file says about the conversation as a whole."""
        rest = iter(messages)
        opening = list(islice(rest, _OPENING_MESSAGES))
        shared = dict(shared)
        columns = self._columns(tuple(shared))
        name = shared.pop(columns.get("thread") or columns.get("id", ""), None)
        name = name or self._name(opening)
        started = shared.pop(columns.get("create_time", ""), None)
        # Threads are in order of time, so a message without one takes its neighbour's.
        time = next(filter(None, (self._own(row, "create_time") for row in opening)), started)
        last_thread = None
        for row in chain(opening, rest):
            if row.problem or not isinstance(row.record, dict):
                yield row.refused(row.problem or "the message is not an object")
                continue
            thread = self._own(row, "thread") or name
            if last_thread not in (None, thread):
                time = None
            time, last_thread = self._own(row, "create_time") or time, thread
            own = self._columns(tuple(row.record))
            record = shared | row.record
            for field, value in (("thread", thread), ("create_time", time)):
                if value and (column := own.get(field, self._mapped.get(field, field))):
                    record[column] = value
            # A model's count of tokens, and not the field of that name.
            if "usage" in record:
                record[NESTED + "usage"] = record.pop("usage")
            _join_parts(record, own.get("content", ""))
            self._turns[str(thread)] += 1
            yield Row(row.line, row.offset, record, turn=self._turns[str(thread)])

    def _own(self, row: Row, field: str) -> Any:
        if not isinstance(row.record, dict):
            return None
        return row.record.get(self._columns(tuple(row.record)).get(field))

    def _name(self, opening: list[Row]) -> str:
        """From the first exchange, so that it stays the same as the transcript grows."""
        digest = xxhash.xxh3_64()
        for row in opening:
            digest.update(ascii(self._own(row, "content")).encode())
            if role(row.record) in _REPLIERS:
                break
        name = f"{self._file.strip('<>')}-{digest.hexdigest()}"
        self._openings[name] += 1
        return name if self._openings[name] == 1 else f"{name}-{self._openings[name]}"


def _join_parts(record: dict[str, Any], column: str) -> None:
    """Of content in parts, the text is the content, and the other parts are metadata."""
    if not isinstance(parts := record.get(column), list):
        return
    texts, others = [], []
    for part in parts:
        text = part.get("text") if isinstance(part, dict) else part
        if isinstance(text, str):
            texts.append(text)
        else:
            others.append(part)
    record[column] = "\n".join(texts)
    if others:
        record[NESTED + "parts"] = others
