"""The commands `artifacts put`, `get`, `list` and `delete`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from memoryd import InvalidArgumentError
from memoryd_server.cli.jsonl import to_plain
from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import counted, print_result, print_table
from memoryd_server.cli.progress import progress_bar

_STANDARD_STREAM = Path("-")

app = typer.Typer(help="Store files beside the memories of a space.", no_args_is_help=True)


@app.command()
@shared_options
def put(
    target: Target,
    file: Annotated[Path, typer.Argument(help="- is standard input.")],
    key: Annotated[str, typer.Option(help="The file's name unless given.")] = "",
    memory: Annotated[str, typer.Option(metavar="ID", help="The memory to attach it to.")] = "",
    mime_type: Annotated[str, typer.Option(help="Inferred from the key unless given.")] = "",
    sha256: Annotated[str, typer.Option(help="Refuse the file unless it has this digest.")] = "",
) -> None:
    """Store a file, replacing the artifact with its key, and print the key."""
    is_piped = file == _STANDARD_STREAM
    with progress_bar("Uploading") as progress:
        artifact = target.client.put_artifact(
            sys.stdin.buffer if is_piped else file,
            key=key or ("" if is_piped else file.name),
            memory_id=memory,
            mime_type=mime_type,
            sha256=sha256,
            progress=progress,
        )
    print_result(target, to_plain(artifact), artifact.key)


@app.command()
@shared_options
def get(
    target: Target,
    key: str,
    file: Annotated[Path, typer.Argument(help="- is standard output.")] = _STANDARD_STREAM,
) -> None:
    """Write an artifact to a file, which appears once its SHA-256 is verified."""
    is_piped = file == _STANDARD_STREAM
    if is_piped and sys.stdout.isatty():
        raise InvalidArgumentError(
            "stored bytes could command a terminal: name a file, or pipe them"
        )
    with progress_bar("Downloading", wanted=not is_piped) as progress:
        destination = sys.stdout.buffer if is_piped else file
        artifact = target.client.download_artifact(key, destination, progress=progress)
    if not is_piped:
        size = counted(artifact.size, "byte", "bytes")
        print_result(target, to_plain(artifact), f"Wrote {size} to {file}.")


@app.command("list")
@shared_options
def list_artifacts(
    target: Target,
    prefix: Annotated[str, typer.Argument(help="Only keys that start with this.")] = "",
    memory: Annotated[str, typer.Option(metavar="ID", help="Only this memory's.")] = "",
) -> None:
    """List artifacts, by key."""
    records = map(to_plain, target.client.artifacts(prefix, memory_id=memory))
    print_table(target, records, ["key", "size", "mime_type", "memory_id", "create_time"])


@app.command()
@shared_options
def delete(target: Target, keys: Annotated[list[str], typer.Argument(metavar="KEY...")]) -> None:
    """Erase artifacts by key."""
    deleted = target.client.delete_artifacts(keys)
    sentence = f"Deleted {counted(deleted, 'artifact', 'artifacts')}."
    print_result(target, {"deleted_count": deleted}, sentence)
