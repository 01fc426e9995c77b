"""The commands `snapshot save` and `snapshot restore`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import counted, print_result
from memoryd_server.cli.progress import progress_bar

app = typer.Typer(help="Save or restore a whole tenant.", no_args_is_help=True)


@app.command()
@shared_options
def save(target: Target, file: Path) -> None:
    """Save every space of the tenant, as of one moment, to a file."""
    with progress_bar("Saving") as progress:
        snapshot = target.client.save_snapshot(file, progress=progress)
    print_result(target, asdict(snapshot), f"Saved {counted(snapshot.memory_count)} to {file}.")


@app.command()
@shared_options
def restore(
    target: Target,
    file: Path,
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase what the tenant holds now.")
    ] = False,
) -> None:
    """Load a snapshot into the tenant, whole or not at all."""
    with progress_bar("Restoring") as progress:
        snapshot = target.client.restore_snapshot(file, replace=replace, progress=progress)
    print_result(target, asdict(snapshot), f"Restored {counted(snapshot.memory_count)}.")
