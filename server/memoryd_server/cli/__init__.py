"""The `memoryd` command. Each run pays for these imports, so heavy ones wait until needed."""

import atexit
import gc
import os
import sys
from importlib import import_module

import typer

from memoryd import MemorydError, UnauthenticatedError
from memoryd_server.cli.output import note
from memoryd_server.errors import SetupError

# Each module's commands, so that a run loads and builds only its own.
COMMANDS = {
    "serve": ("serve",),
    "memories": ("add", "update", "get", "list", "delete", "purge", "count", "scopes", "tags"),
    "search": ("search",),
    "history": ("history", "revert", "supersede", "forget", "recover", "watch"),
    "graph": ("link", "unlink", "graph"),
    "upkeep": ("touch", "feedback", "policy", "upkeep"),
    "artifacts": ("artifacts",),
    "transfer": ("import", "export"),
    "snapshots": ("snapshot",),
    "spaces": ("spaces",),
    "checks": ("health", "status", "verify"),
    "keys": ("keys",),
    "tenants": ("tenants",),
    "mcp": ("mcp",),
    "stores": ("migrate", "reembed", "repair"),
}
_WITH_SUBCOMMANDS = ("artifacts", "keys", "snapshots", "spaces", "tenants")


def application(command: str = "") -> typer.Typer:
    """With the module that has this command. For help or an unknown name, with all of them."""
    app = typer.Typer(
        help="A memory server for AI agents, and its client.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    # Without a callback, Typer runs a lone command without its name.
    app.callback()(lambda: None)
    for name in [name for name, commands in COMMANDS.items() if command in commands] or COMMANDS:
        module = import_module(f"{__name__}.{name}")
        if name == "serve":
            app.command()(module.serve)
        elif name in _WITH_SUBCOMMANDS:
            app.add_typer(module.app, name=COMMANDS[name][0])
        else:
            app.add_typer(module.app)
    return app


def main() -> None:
    # Otherwise Python searches all its modules for garbage on the way out: a tenth of a short run.
    atexit.register(gc.freeze)
    try:
        try:
            application(*sys.argv[1:2])(prog_name="memoryd")
        finally:
            # The MCP library closes it.
            if not sys.stdout.closed:
                sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        sys.exit(1)
    except Exception as error:
        note(f"error: {_explain(error)}")
        _discard_output()
        sys.exit(1)


def _explain(error: Exception) -> str:
    if isinstance(error, UnauthenticatedError):
        return f"{error} (Commands take it from MEMORYD_API_KEY or --api-key.)"
    if isinstance(error, (MemorydError, SetupError)):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def _discard_output() -> None:
    """Python flushes again at exit, and would report a failed write a second time."""
    if not sys.stdout.closed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
