"""Reads JSON of any size. Only the brackets around rows are walked here; `json` parses the rows."""

import json
import re
from collections.abc import Iterator
from typing import Any

from memoryd_server.importing.rows import ROW_CHARACTERS, TOO_LONG, Row, Spool, Unreadable, shown
from memoryd_server.importing.text import FENCE, Text

# White space, and what comes along with JSON that is copied from a page.
_FILLER = re.compile(rf"(?:\s+|(?://|{FENCE}).*)*+")
_LOOKAHEAD = 4096
# Qdrant's answer has its points two objects down.
_WALKED_DEPTH = 2

_decode = json.JSONDecoder().raw_decode


def read(text: Text) -> Iterator[Row]:
    """An array gives its elements. An object is one row, whose arrays are spools."""
    cursor = _Cursor(text)
    while start := cursor.peek():
        if start == "[":
            yield from cursor.elements()
        else:
            line = cursor.line
            record = cursor.members(_WALKED_DEPTH) if start == "{" else cursor.value()
            yield Row(line, cursor.offset, record)
        cursor.take(",")


def skip_filler(text: str, start: int) -> int:
    match = _FILLER.match(text, start)
    return match.end() if match else start


def explain(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 30]
    if (before.endswith(",") and after[:1] in ("}", "]")) or after.rstrip() == ",":
        return "it has a trailing comma"
    cause = error.msg.removesuffix(" at").lower()
    return f"{cause} at {shown(after)}" if after else f"{cause} at its end"


class _Cursor:
    def __init__(self, text: Text) -> None:
        self.line = 1
        self._text = text
        self._buffer = ""
        self._at = 0
        self._dropped = 0

    @property
    def offset(self) -> int:
        return self._text.offset(self._dropped + self._at)

    def peek(self) -> str:
        """The next character that counts, or nothing at the end."""
        while True:
            end = skip_filler(self._buffer, self._at)
            if end + _LOOKAHEAD < len(self._buffer) or not self._fill():
                self._advance(end)
                return self._buffer[end : end + 1]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                at_edge = error.pos + _LOOKAHEAD > len(self._buffer)
                if not ((at_edge or error.msg.startswith("Unterminated")) and self._fill()):
                    self._advance(error.pos)
                    raise self._invalid(explain(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._invalid(explain(error)) from None
            else:
                self._advance(end)
                return value

    def elements(self) -> Iterator[Row]:
        for _ in self._items("[", "]"):
            line, value = self.line, self.value()
            yield Row(line, self.offset, value)

    def members(self, depth: int) -> dict[str, Any]:
        """Whether an array holds rows is known only from all the keys, so each is put aside."""
        members: dict[str, Any] = {}
        held = 0
        for _ in self._items("{", "}"):
            start = self._dropped + self._at
            if self.peek() != '"':
                raise self._invalid("a name in double quotes is expected")
            name = self.value()
            if not self.take(":"):
                raise self._invalid("a colon is expected")
            if self.peek() == "[":
                members[name] = spool = Spool()
                for row in self.elements():
                    spool.add(row)
                held += _LOOKAHEAD * 8
            elif self.peek() == "{" and depth > 1 and name == "result":
                members[name] = self.members(depth - 1)
            else:
                members[name] = self.value()
                held += self._dropped + self._at - start
            if held > ROW_CHARACTERS:
                raise Unreadable(TOO_LONG, self.line)
        return members

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self.take(opening)
        while not self.take(closing):
            yield
            if not self.take(",") and (found := self.peek()) != closing:
                raise self._invalid(f"a comma or {closing} is expected" if found else "it is cut")

    def _advance(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._at, end)
        self._at = end

    def _fill(self) -> bool:
        """Doubles what is at hand, so that a long row is parsed only a few times."""
        pending = len(self._buffer) - self._at
        if pending > ROW_CHARACTERS:
            raise Unreadable(TOO_LONG, self.line)
        if more := self._text.read(pending):
            self._dropped += self._at
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _invalid(self, cause: str) -> Unreadable:
        return Unreadable(f"the file is not valid JSON: {cause}", self.line)
