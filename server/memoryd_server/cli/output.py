"""What commands print. Stored text is data, and never reaches a terminal as a command."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import typer

from memoryd import Memory
from memoryd_server.cli.options import Style

# Control codes, line separators, overrides of the text's direction, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The same, in the UTF-8 of JSON, which has escaped the lowest codes already.
_UNSAFE_IN_JSON = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
_NEVER_WRAPS = 10_000_000
_SUMMARY_CHARACTERS = 80


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def note(text: str) -> None:
    """One line for people, apart from the command's result."""
    print(printable(text), file=sys.stderr)


def counted(count: int, one: str = "memory", many: str = "memories") -> str:
    return f"{count:,} {one if count == 1 else many}"


def summary(memory: Memory) -> str:
    """A memory in one line: its id, why search hides it, and the start of its text."""
    text = memory.content
    if len(text) > _SUMMARY_CHARACTERS:
        text = text[: _SUMMARY_CHARACTERS - 1] + "…"
    states = ["(forgotten)"] * memory.forgotten + ["(superseded)"] * bool(memory.superseded_by)
    return "  ".join(filter(None, [memory.id, *states, text]))


def print_line(text: str) -> None:
    _print(printable(text) + "\n")


def print_json(record: Mapping[str, Any]) -> None:
    line = msgspec.json.encode(record)
    if not line.isascii():
        line = _UNSAFE_IN_JSON.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), line)
    sys.stdout.buffer.write(line + b"\n")


def print_result(style: Style, record: Mapping[str, Any], sentence: str) -> None:
    if style.as_json:
        print_json(record)
    else:
        print_line(sentence)


def print_records(style: Style, records: Iterable[Mapping[str, Any]]) -> None:
    """Each record in full, a field to a line."""
    for position, record in enumerate(records):
        if style.as_json:
            print_json(record)
            continue
        width = max(map(len, record))
        lines = [f"{name:{width}}  {_cell(value)}\n" for name, value in record.items()]
        _print("\n" * bool(position) + "".join(lines))


def print_table(style: Style, records: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Some columns of the records, without those that are empty throughout."""
    if style.as_json:
        for record in records:
            print_json(record)
        return
    rows = [{name: record[name] for name in columns if name in record} for record in records]
    if not rows:
        note("Nothing found.")
        return

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = [name for name in columns if any(name in row for row in rows)]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in shown:
        is_number = isinstance(rows[0].get(name), (int, float))
        table.add_column(name, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name, ""))) for name in shown))
    console = Console(width=None if sys.stdout.isatty() else _NEVER_WRAPS)
    with console.capture() as capture:
        console.print(table)
    _print(re.sub(r"(?m) +$", "", capture.get()))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ", ".join(value)
    return printable(value if isinstance(value, str) else msgspec.json.encode(value).decode())


def _print(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))


@contextmanager
def reporting_damage() -> Iterator[Callable[[str], None]]:
    """Takes the ids that a listing leaves out. With any, the command fails once it has printed."""
    ids: list[str] = []
    yield ids.append
    for id in ids:
        note(f"error: {f'the memory {id!r}' if id else 'a memory'} is damaged, and was left out.")
    if ids:
        note("Run `memoryd repair` on the server's store, and then this command again.")
        raise typer.Exit(1)
