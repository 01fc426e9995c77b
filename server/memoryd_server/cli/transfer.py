"""The commands `import` and `export`."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memoryd import Client, Field, Filter, Memory
from memoryd_server.cli.jsonl import to_plain, to_record
from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import (
    counted,
    note,
    print_json,
    print_records,
    print_result,
    reporting_damage,
)
from memoryd_server.cli.progress import progress_bar
from memoryd_server.cli.strands_file import print_strands_file
from memoryd_server.importing.columns import FIELDS, SERVER_FIELDS
from memoryd_server.importing.settings import FORMATS, SHAPES, Settings

if TYPE_CHECKING:
    from memoryd_server.cli.importing import Import

_PROGRESS_STEP = 500
_PREVIEWED_ROWS = 10
_PREVIEWED_NUMBERS = 3

app = typer.Typer()


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@app.command("import")
@shared_options
def import_files(
    target: Target,
    files: Annotated[
        list[str],
        typer.Argument(help="Files, folders, - for standard input, qdrant://HOST:PORT/COLLECTION."),
    ],
    dry_run: Annotated[
        bool, _option("--dry-run", help="Show the first memories, check the rest, store none.")
    ] = False,
    formats: Annotated[
        list[str] | None,
        _option("--format", metavar="NAME", help=f"{', '.join(FORMATS)}; {', '.join(SHAPES)}."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        _option("--map", metavar="FIELD=COLUMN", help="Fill a field from a column. Repeatable."),
    ] = None,
    scope: Annotated[str, _option(metavar="PATH", help="Put everything under this scope.")] = "",
    no_vectors: Annotated[
        bool, _option("--no-vectors", help="Leave the vectors out, for the server to embed.")
    ] = False,
    timezone: Annotated[
        str, _option(metavar="ZONE", help="Of times without one, such as Europe/Lisbon. Else UTC.")
    ] = "",
    day_first: Annotated[
        bool | None, _option("--day-first/--month-first", help="How to read 01/02/2025.")
    ] = None,
    encoding: Annotated[
        str, _option(metavar="NAME", help="Such as cp1252. Else UTF-8, -16 or -32.")
    ] = "",
    delimiter: Annotated[str, _option(metavar="CHARACTER", help="Between a table's cells.")] = "",
    no_quotes: Annotated[
        bool, _option("--no-quotes", help="A table's quotation marks are part of its text.")
    ] = False,
    decimal: Annotated[str, _option(metavar=".|,", help="A table's decimal mark.")] = "",
    text_columns: Annotated[
        list[str] | None,
        _option("--text", metavar="COLUMN", help="Keep a table's column as text. Repeatable."),
    ] = None,
    rejects_path: Annotated[
        Path | None,
        _option("--rejects", metavar="FILE", help="For bad rows. Else memoryd-rejects.jsonl."),
    ] = None,
) -> None:
    """Store the memories in files. Bad rows are reported, and the others are stored."""
    # numpy only holds vectors here. Its threads would spin, on cores that a local server needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from memoryd_server.cli.importing import Import, Notes
    from memoryd_server.importing.entries import read_entries
    from memoryd_server.importing.inputs import find_inputs
    from memoryd_server.importing.qdrant import is_url
    from memoryd_server.importing.rejects import Rejects

    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    _require("--delimiter", len(delimiter) < 2 and delimiter not in ('"', "\n"), "one character")
    _require("--decimal", decimal in ("", ".", ","), "a point or a comma")
    format, shape = _format_and_shape(formats or ())
    settings = Settings(
        Notes(),
        format=format,
        shape=shape,
        columns=dict(map(_mapping, columns or ())),
        text_columns=text_columns or (),
        encoding=_encoding(encoding),
        delimiter=delimiter,
        has_quotes=not no_quotes,
        decimal_mark=decimal,
        timezone=_zone(timezone),
        day_first=day_first,
        scope=scope,
        with_vectors=not no_vectors,
    )
    inputs = find_inputs(files, settings)
    if rejects_path and rejects_path.exists():
        is_read = any(each.path and rejects_path.samefile(each.path) for each in inputs)
        _require("--rejects", not is_read, "a file that is not being imported")
    sizes = [each.size for each in inputs]
    total = 0 if None in sizes else sum(filter(None, sizes))

    with closing(Rejects(rejects_path)) as rejects:
        job = Import(
            read_entries(inputs, settings), rejects if rejects_path or not dry_run else None
        )
        if dry_run:
            _preview(target, job)
        else:
            _store(target, job, total, in_bytes=not all(map(is_url, files)))
    _summarise(target, job, dry_run)
    if job.rejected:
        raise typer.Exit(1)


@app.command()
@shared_options
def export(
    target: Target,
    selection: Filter | None,
    with_vectors: Annotated[
        bool, typer.Option("--with-vectors", help="Include the computed vectors too.")
    ] = False,
    format: Annotated[
        str, _option("--format", metavar="NAME", help="jsonl, or strands for Strands' own store.")
    ] = "jsonl",
) -> None:
    """Print a space's memories, and then their edges, as JSON Lines that `import` reads."""
    _require("--format", format in ("jsonl", "strands"), "jsonl or strands")
    client = target.patient_client()
    with reporting_damage() as on_damaged:
        listing = partial(client.list, selection, on_damaged=on_damaged)
        if format == "strands":
            _require("--format", not with_vectors, "jsonl to hold vectors")
            print_strands_file(listing())
        else:
            # Vectors that callers supplied cannot be computed again, so they always go along.
            reads_vectors = with_vectors or bool(client.count(Field("vector_model").exists(False)))
            memories = listing(with_vectors=reads_vectors)
            _print_lines(client, memories, client.count(selection), with_vectors)


def _print_lines(
    client: Client, memories: Iterable[Memory], total: int, with_vectors: bool
) -> None:
    # Hashes, which take little room. An edge is of no use without both its memories.
    exported = set()
    with progress_bar("Exporting", in_bytes=False, wanted=not sys.stdout.isatty()) as progress:
        for done, memory in enumerate(memories):
            if memory.vector_model and not with_vectors:
                memory.vector, memory.extra_vectors = None, []
            record = to_record(memory)
            for name in SERVER_FIELDS:
                record.pop(name, None)
            print_json(record)
            exported.add(hash(memory.id))
            if done % _PROGRESS_STEP == 0:
                progress(done, total)
    for edge in client.edges():
        if hash(edge.from_id) in exported and hash(edge.to_id) in exported:
            print_json(to_plain(edge))


def _store(target: Target, job: "Import", total: int, in_bytes: bool) -> None:
    client = target.patient_client()
    try:
        with progress_bar("Importing", in_bytes=in_bytes) as progress:
            progress(0, total)
            job.run(client, lambda done: progress(done, total))
    except BaseException:
        note(
            f"Stopped early. At least {counted(job.imported)} had been imported. "
            "The same command finishes the import, and stores nothing twice."
        )
        raise


def _preview(target: Target, job: "Import") -> None:
    records = job.rehearse()
    first = list(islice(records, _PREVIEWED_ROWS))
    for record in first:
        if (vector := record.get("vector")) and not target.as_json:
            start = ", ".join(f"{each:.4g}" for each in vector[:_PREVIEWED_NUMBERS])
            record["vector"] = f"{len(vector)} numbers: {start}, ..."
    print_records(target, first)
    sys.stdout.flush()
    deque(records, maxlen=0)


def _summarise(target: Target, job: "Import", dry_run: bool) -> None:
    edges = f" and {counted(job.linked, 'edge', 'edges')}" if job.linked else ""
    parts = [f"{'Would import' if dry_run else 'Imported'} {counted(job.imported)}{edges}."]
    if job.repeated:
        parts.append(f"{counted(job.repeated, 'row', 'rows')} only repeated an earlier one.")
    if job.skipped:
        parts.append(f"Skipped {counted(job.skipped, 'deleted row', 'deleted rows')}.")
    record: dict[str, Any] = {"imported_count": job.imported, "rejected_count": job.rejected}
    rare = {"edge_count": job.linked, "repeated_count": job.repeated, "skipped_count": job.skipped}
    record |= {name: count for name, count in rare.items() if count}
    if job.rejected:
        where = f": see {job.rejects.path}" if job.rejects else "."
        parts.append(f"Rejected {counted(job.rejected, 'row', 'rows')}{where}")
        if job.rejects:
            record["rejects_file"] = str(job.rejects.path)
    if dry_run:
        note(" ".join(parts))
    else:
        print_result(target, record, " ".join(parts))


def _require(option: str, holds: bool, wanted: str) -> None:
    if not holds:
        raise typer.BadParameter(f"it must be {wanted}", param_hint=option)


def _format_and_shape(names: Sequence[str]) -> tuple[str, str]:
    formats = [name.lower() for name in names if name.lower() in FORMATS]
    shapes = [name.lower() for name in names if name.lower() in SHAPES]
    _require(
        "--format",
        len(formats[:1] + shapes[:1]) == len(names),
        f"one of {', '.join(FORMATS)}, or one of {', '.join(SHAPES)}, or one of each",
    )
    return "".join(formats), "".join(shapes)


def _mapping(text: str) -> tuple[str, str]:
    field, equals, column = text.partition("=")
    _require("--map", bool(equals) and field in FIELDS, f"FIELD=COLUMN, for {', '.join(FIELDS)}")
    return field, column


def _encoding(name: str) -> str:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        _require("--encoding", False, "a text encoding, such as utf-8, utf-16 or cp1252")
    return name


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        if name[:1] in "+-":
            return datetime.strptime(name or "Z", "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        raise typer.BadParameter(
            "it must be a zone such as Europe/Lisbon, or an offset such as +05:30",
            param_hint="--timezone",
        ) from None
