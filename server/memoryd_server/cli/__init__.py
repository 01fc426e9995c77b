"""The `memoryd` command. Each run pays for these imports, so heavy ones wait until needed."""

import os
import sys

import typer

from memoryd import MemorydError
from memoryd_server.cli import checks, memories, snapshots, spaces, stores, transfer
from memoryd_server.cli.output import note
from memoryd_server.cli.serve import serve
from memoryd_server.errors import SetupError

app = typer.Typer(
    help="A memory server for AI agents, and its client.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(serve)
app.add_typer(memories.app)
app.add_typer(transfer.app)
app.add_typer(snapshots.app, name="snapshot")
app.add_typer(spaces.app, name="spaces")
app.add_typer(checks.app)
app.add_typer(stores.app)


def main() -> None:
    try:
        try:
            app(prog_name="memoryd")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        sys.exit(1)
    except Exception as error:
        note(f"error: {_explain(error)}")
        _discard_output()
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, (MemorydError, SetupError)):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def _discard_output() -> None:
    """Python flushes again at exit, and would report a failed write a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
