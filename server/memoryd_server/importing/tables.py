"""Reads CSV and TSV, as spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from memoryd_server.importing.columns import NESTED, assign, spelling
from memoryd_server.importing.rows import (
    ROW_CHARACTERS,
    TOO_LONG,
    Row,
    Unreadable,
    shown,
    until_failure,
)
from memoryd_server.importing.settings import Settings
from memoryd_server.importing.text import FENCE, Text

_DELIMITERS = ",;\t|"
# The delimiter of a table with one column: a character that text does not hold.
_NO_DELIMITER = "\x1f"
_SAMPLE_CHARACTERS = 8192
_HEADER_ROWS = 30

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,])[0-9]{1,20}([eE][-+]?[0-9]{1,2})?")
_GROUPED = re.compile(
    r"(-?[1-9][0-9]{0,2}([.,'\xa0\u202f])[0-9]{3}(?:\2[0-9]{3}){0,3})(?:(?!\2)[.,]([0-9]{1,9}))?"
)
_FLAGS = {"true": True, "false": False}


def read(text: Text, delimiter: str, settings: Settings) -> Iterator[Row]:
    delimiter = delimiter or _delimiter_of(text.head, settings)
    rows = until_failure(_cells(text, delimiter, settings.has_quotes))
    top = list(islice(rows, _HEADER_ROWS))
    if all(row.problem for row in top):
        yield from chain(top, rows)
        return
    place = _header_place(top, settings)
    if place:
        settings.note(f"{text.name}:{top[place].line}", "the lines above are taken as a title")
    header = top[place].record
    names = _names(header)
    width = max(number for number, cell in enumerate(header, 1) if cell)
    verbatim = {*assign(names, settings).values()}
    verbatim |= {name for name in names if spelling(name) in map(spelling, settings.text_columns)}
    typed = [name for name in names if name not in verbatim]
    numbers = _Numbers(text.name, delimiter, settings)

    for row in chain(top[place + 1 :], rows):
        cells = row.record
        if row.problem:
            yield row
        elif len(cells) < width or any(cells[len(names) :]):
            yield row.holding(delimiter.join(cells)).refused(
                f"the row has {len(cells)} cells and the header has {width}; "
                "a cell that holds the delimiter or a line break needs quotes"
            )
        elif cells != header:
            record: dict[str, Any] = {
                name: cell or None for name, cell in zip(names, cells, strict=False)
            }
            for name in typed:
                if cell := record.get(name):
                    record[name] = numbers.value(name, cell)
            yield row.holding(record)
        else:
            settings.note(text.name, "rows that repeat the header are passed over")


def _delimiter_of(head: str, settings: Settings) -> str:
    from clevercsv.detect import Detector

    # Prose and vectors are full of commas, so the header is the best sample.
    top = head[:_SAMPLE_CHARACTERS].replace("\0", "")
    lines = top.split("\n")[:_HEADER_ROWS]
    ranks = [_rank(re.split(f"[{_DELIMITERS}]", line), settings) for line in lines]
    sample = lines[ranks.index(max(ranks))] if any(max(ranks)) else top
    dialect = Detector().detect(sample, delimiters=list(_DELIMITERS))
    return (dialect and dialect.delimiter) or _NO_DELIMITER


def _cells(text: Text, delimiter: str, has_quotes: bool) -> Iterator[Row]:
    """The rows that hold something, each as a list of cells."""
    taken: list[str] = []
    characters = row_start = 0
    line = 1

    def lines() -> Iterator[str]:
        nonlocal characters
        for each in text.lines():
            taken.append(each)
            characters += len(each)
            if characters - row_start > ROW_CHARACTERS:
                raise Unreadable(f"{TOO_LONG}; is a quote left open?", line)
            yield each

    csv.field_size_limit(2 * ROW_CHARACTERS)
    reader = csv.reader(
        lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    while True:
        taken.clear()
        line, row_start = reader.line_num + 1, characters
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            extent = f", up to line {reader.line_num}" if reader.line_num > line else ""
            cause = f"a quote is left open or is not doubled{extent} (--no-quotes takes it as text)"
            yield Row(line, text.offset(characters), "".join(taken), cause)
        else:
            if any(cells) and not (len(cells) == 1 and re.fullmatch(rf"{FENCE}\w*", cells[0])):
                yield Row(line, text.offset(characters), cells)


def _rank(cells: Sequence[str], settings: Settings) -> tuple[int, int]:
    """How much a row looks like a header: the fields that it names, and the cells that it fills."""
    filled = [cell for cell in cells if cell]
    fields = assign(filled, settings)
    return (len(fields), len(filled)) if fields.keys() & {"content", "vector"} else (0, 0)


def _header_place(top: Sequence[Row], settings: Settings) -> int:
    """A title may name a field by chance, and so may a row of data, but neither is the widest."""
    content = spelling(settings.columns.get("content") or "content")
    best, best_rank, widest = None, (0, 0), 0
    for place, row in enumerate(top):
        if row.problem:
            continue
        rank = named, filled = _rank(row.record, settings)
        is_plain = named > 1 or content in map(spelling, row.record)
        if rank > best_rank and (filled > widest or (best is None and is_plain)):
            best, best_rank = place, rank
        widest = max(widest, sum(map(bool, row.record)))
    if best is None:
        raise Unreadable(
            f"no header names the content; the table starts with {shown(top[0].record)}. "
            "Use --map content=COLUMN, --delimiter or --format",
            top[0].line,
        )
    return best


def _names(header: Sequence[str]) -> list[str]:
    """A name of its own for each column."""
    names, counts = [], Counter[str]()
    for number, cell in enumerate(header, 1):
        counts[cell] += 1
        names.append(cell if cell and counts[cell] == 1 else f"{NESTED}{cell or 'column'} {number}")
    return names


class _Numbers:
    """Gives a cell of metadata the type that it would have in JSON."""

    def __init__(self, file: str, delimiter: str, settings: Settings) -> None:
        self._note = partial(settings.note, file)
        self._is_stated = bool(settings.decimal_mark)
        self._mark = settings.decimal_mark or ("." if delimiter == "," else "")

    def value(self, column: str, cell: str) -> Any:
        if _INTEGER.fullmatch(cell):
            return int(cell)
        decimal, grouped = _DECIMAL.fullmatch(cell), _GROUPED.fullmatch(cell)
        if decimal and (decimal[2] == self._mark or not (self._mark or grouped)):
            return float(cell.replace(",", "."))
        if grouped:
            whole, separator, fraction = grouped.groups()
            if fraction or separator not in ".," or (self._is_stated and separator != self._mark):
                digits = whole.replace(separator, "")
                return float(f"{digits}.{fraction}") if fraction else int(digits)
        elif not decimal:
            return _FLAGS.get(cell.lower(), cell)
        self._note(
            f"{shown(column)} has numbers that can be read in two ways, and "
            "they are kept as text; --decimal names the decimal mark"
        )
        return cell
