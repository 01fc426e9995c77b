"""The commands `import` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memoryd import Filter
from memoryd_server.cli.importing import Import
from memoryd_server.cli.jsonl import SERVER_FIELDS, to_record
from memoryd_server.cli.options import Target, WithVectors, shared_options
from memoryd_server.cli.output import counted, note, print_json, print_result
from memoryd_server.cli.progress import progress_bar

# Once long work has begun, it is worth waiting for a server to restart.
_RESTART_SECONDS = 60
_PROGRESS_STEP = 500

app = typer.Typer()


@app.command("import")
@shared_options
def import_files(
    target: Target,
    files: Annotated[list[Path], typer.Argument(help="JSON Lines files; - is standard input.")],
    encoding: Annotated[str, typer.Option(help="The files' text encoding.")] = "utf-8-sig",
) -> None:
    """Store the memories in files. Bad rows are reported, and the others are stored."""
    job = Import(files, encoding)
    # Fails at once on a server that was never there.
    next(target.client.spaces())
    try:
        with progress_bar("Importing") as progress:
            job.run(target.client.with_options(retry_for=_RESTART_SECONDS), progress)
    except BaseException:
        note(f"Stopped early. At least {counted(job.imported)} had been imported.")
        raise
    rejected = f" Rejected {counted(job.rejected, 'row', 'rows')}." if job.rejected else ""
    print_result(
        target,
        {"imported_count": job.imported, "rejected_count": job.rejected},
        f"Imported {counted(job.imported)}.{rejected}",
    )
    if job.rejected:
        raise typer.Exit(1)


@app.command()
@shared_options
def export(target: Target, selection: Filter | None, with_vectors: WithVectors = False) -> None:
    """Print a space's memories as JSON Lines that `import` reads."""
    total = target.client.count(selection)
    if not with_vectors and any(
        space.name == target.space and space.vector_size and not space.vector_model
        for space in target.client.spaces()
    ):
        note("note: this space's vectors cannot be computed again; --with-vectors keeps them")
    client = target.client.with_options(retry_for=_RESTART_SECONDS)
    with progress_bar("Exporting", in_bytes=False, wanted=not sys.stdout.isatty()) as progress:
        for done, memory in enumerate(client.list(selection, with_vectors=with_vectors)):
            record = to_record(memory)
            for name in SERVER_FIELDS:
                del record[name]
            print_json(record)
            if done % _PROGRESS_STEP == 0:
                progress(done, total)
