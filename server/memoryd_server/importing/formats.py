"""Chooses a file's reader by its content."""

import re
from collections.abc import Iterator

from memoryd_server.importing import json_documents, json_lines, tables
from memoryd_server.importing.archives import Member
from memoryd_server.importing.rows import Row, Unreadable
from memoryd_server.importing.settings import Settings
from memoryd_server.importing.text import Text

_JSON_START = re.compile(r'\{\s*["\'}/]|\[\s*([\[{"\]/]|\Z)')


def read(member: Member, settings: Settings) -> Iterator[Row]:
    start = member.stream.peek()
    if settings.format == "parquet" or (not settings.format and start.startswith(b"PAR1")):
        yield from _read_parquet(member, settings)
        return
    try:
        text = Text(member, settings)
        format = settings.format or _format_of(text.head)
        if format == "jsonl":
            yield from json_lines.read(text)
        elif format == "json":
            yield from json_documents.read(text)
        else:
            yield from tables.read(text, "\t" if format == "tsv" else settings.delimiter, settings)
    except UnicodeError as error:
        raise Unreadable(
            f"the file is not valid text ({error}); name its --encoding, such as cp1252"
        ) from None
    except RecursionError:
        raise Unreadable("a row is nested too deeply") from None


def _format_of(head: str) -> str:
    head = head[json_documents.skip_filler(head, 0) :]
    first, second = [*re.split(r"\n\s*", head, maxsplit=2), ""][:2]
    # A first line that is broken must not hide the good ones below it.
    continues = first.rstrip().endswith(("[", ",", ":"))
    if json_lines.is_object(first) or (json_lines.is_object(second) and not continues):
        return "jsonl"
    return "json" if not head or _JSON_START.match(head) else "csv"


def _read_parquet(member: Member, settings: Settings) -> Iterator[Row]:
    try:
        from memoryd_server.importing import parquet
    except ImportError:
        raise Unreadable("to read Parquet, install memoryd with the extra [parquet]") from None
    with member.seekable() as file:
        yield from parquet.read(file, settings)
