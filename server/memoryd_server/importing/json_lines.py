"""Reads JSON Lines."""

import json
from collections.abc import Iterator

import msgspec

from memoryd_server.importing.json_documents import explain, skip_filler
from memoryd_server.importing.rows import NOT_TEXT, Row
from memoryd_server.importing.text import Text

_decode = msgspec.json.Decoder().decode


def read(text: Text) -> Iterator[Row]:
    characters = 0
    for number, line in enumerate(text.lines(), 1):
        characters += len(line)
        if line[0] != "{":
            # Files that were joined have a byte order mark at each seam.
            line = line.removeprefix("\ufeff")
            if skip_filler(line, 0) == len(line):
                continue
        try:
            row = Row(number, text.offset(characters), _decode(line))
        except (ValueError, RecursionError) as error:
            row = Row(number, text.offset(characters), line.rstrip("\n"), _cause(line, error))
        yield row


def is_object(line: str) -> bool:
    try:
        return line.startswith("{") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _cause(line: str, error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return NOT_TEXT

    def refuse(constant: str) -> None:
        raise ValueError(f"JSON has no {constant}")

    # The standard parser is slower, and says more.
    try:
        json.loads(line.rstrip(), parse_constant=refuse)
    except (ValueError, RecursionError) as clearer:
        error = clearer
    return f"the line is not valid JSON: {explain(error)}"
