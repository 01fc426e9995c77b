"""The commands `snapshot save` and `snapshot restore`."""

from dataclasses import asdict
from typing import Annotated

import typer

from memoryd_server.cli import locations
from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import counted, print_result
from memoryd_server.cli.progress import progress_bar

app = typer.Typer(help="Save or restore a whole tenant.", no_args_is_help=True)

File = Annotated[str, typer.Argument(help="A path, or a URL such as s3://BUCKET/KEY.")]


@app.command()
@shared_options
def save(target: Target, file: File) -> None:
    """Save every space of the tenant, as of one moment, to a file."""
    with locations.to_write(file) as path, progress_bar("Saving") as progress:
        snapshot = target.client.save_snapshot(path, progress=progress)
    print_result(target, asdict(snapshot), f"Saved {counted(snapshot.memory_count)}.")


@app.command()
@shared_options
def restore(
    target: Target,
    file: File,
    replace: Annotated[
        bool, typer.Option("--replace", help="Erase what the tenant holds now.")
    ] = False,
) -> None:
    """Load a snapshot into the tenant, whole or not at all."""
    with locations.to_read(file) as path, progress_bar("Restoring") as progress:
        snapshot = target.client.restore_snapshot(path, replace=replace, progress=progress)
    print_result(target, asdict(snapshot), f"Restored {counted(snapshot.memory_count)}.")
