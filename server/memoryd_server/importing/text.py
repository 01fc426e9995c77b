"""A file's bytes as text."""

import codecs
import io
import json
from collections.abc import Iterator

from memoryd_server.importing.archives import Member
from memoryd_server.importing.rows import ROW_CHARACTERS, TOO_LONG, Unreadable
from memoryd_server.importing.settings import Settings
from memoryd_server.limits import MIB

FENCE = "```"

_HEAD_BYTES = 2 * MIB
_READ_BYTES = MIB // 8


class Text:
    """Every line ends in \\n. A byte that does not decode spoils only its own row.

    The exception is one in the head of a file whose encoding was not named. That file may be in
    any encoding, so it raises UnicodeError before a row is read.
    """

    def __init__(self, member: Member, settings: Settings) -> None:
        buffer = io.BufferedReader(member.stream, _HEAD_BYTES)
        head = buffer.peek()
        encoding = settings.encoding or json.detect_encoding(head)
        self.name = member.name
        self._stream = io.TextIOWrapper(buffer, encoding, "surrogateescape")
        errors = "replace" if settings.encoding else "strict"
        start = codecs.getincrementaldecoder(encoding)(errors).decode(head)
        if start.startswith("\ufeff"):
            self._stream.read(1)
        # For recognising the format. Reading still starts at the beginning.
        self.head = start.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self._bytes_per_character = len(head) / len(self.head) if self.head else 1

    def offset(self, characters: int) -> int:
        return int(characters * self._bytes_per_character)

    def read(self, size: int) -> str:
        return self._stream.read(max(size, _READ_BYTES))

    def lines(self) -> Iterator[str]:
        readline, number = self._stream.readline, 0
        while line := readline(ROW_CHARACTERS):
            number += 1
            if len(line) == ROW_CHARACTERS:
                raise Unreadable(TOO_LONG, number)
            yield line
