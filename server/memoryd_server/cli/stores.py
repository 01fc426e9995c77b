"""The commands `migrate`, `reembed` and `repair`, which open the store themselves."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from memoryd_server.cli import serve
from memoryd_server.cli.output import counted, note, print_line, printable
from memoryd_server.cli.progress import progress_bar
from memoryd_server.errors import SetupError
from memoryd_server.settings import Settings

app = typer.Typer()

_LINE_SECONDS = 5


@app.command()
def migrate(
    to: Annotated[
        str, typer.Option(envvar="MEMORYD_TO", metavar="URL", help="postgresql://... or sqlite")
    ],
    to_data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for --to sqlite.")
    ] = None,
    store: serve.Store = Settings.store,
    data: serve.Data = None,
) -> None:
    """Copy all tenants to an empty store. Stop the servers first."""
    from memoryd_server import adapters, maintenance

    if (adapters.scheme(to) == "sqlite") != (to_data is not None):
        raise SetupError("--to sqlite and --to-data DIR go together")
    source = Settings(serve.data_folder(data), store=store)
    target = replace(source, store=to, data=serve.data_folder(to_data or data))
    with _progress("Copying and checking") as progress:
        done = maintenance.migrate(source, target, progress)
    spaces = counted(done.space_count, "space", "spaces")
    tenants = counted(done.tenant_count, "tenant", "tenants")
    print(f"Copied and checked {counted(done.memory_count)} in {spaces} of {tenants}.")


@app.command()
def reembed(
    tenant: Annotated[str, typer.Option(envvar="MEMORYD_TENANT", help="The tenant.")] = "default",
    space: Annotated[str, typer.Option(envvar="MEMORYD_SPACE", help="The space.")] = "default",
    embedder: Annotated[
        str | None, typer.Option(metavar="NAME", help="The new model, named as for serve.")
    ] = None,
    embedder_url: serve.EmbedderUrl = None,
    embedder_api_key: serve.EmbedderApiKey = None,
    replace_own_vectors: Annotated[
        bool, typer.Option("--replace-own-vectors", help="Also replace vectors that callers sent.")
    ] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Erase the work of an unfinished run.")
    ] = False,
    store: serve.Store = Settings.store,
    data: serve.Data = None,
) -> None:
    """Move a space to another model, while it is served. Run it again to resume."""
    if not (embedder or cancel):
        raise typer.BadParameter("name the new model", param_hint="--embedder")
    from memoryd_server import maintenance

    settings = Settings(
        serve.data_folder(data),
        store=store,
        embedder=embedder or "none",
        embedder_url=embedder_url,
        embedder_api_key=embedder_api_key,
    )
    if cancel:
        cancelled = maintenance.cancel_reembed(settings, tenant, space)
        print("Cancelled." if cancelled else "There was nothing to cancel.")
        return
    with _progress("Embedding") as progress:
        count = maintenance.reembed(settings, tenant, space, replace_own_vectors, progress)
    if count is None:
        print(printable(f"The space {space} has that model already."))
    else:
        print(printable(f"Moved {counted(count)}. Serve them with --embedder {embedder}."))


@app.command()
def repair(
    erase: Annotated[
        bool, typer.Option("--erase", help="Erase the rows that cannot be mended.")
    ] = False,
    store: serve.Store = Settings.store,
    data: serve.Data = None,
) -> None:
    """Name the store's damaged rows, and mend those that can be mended. Servers may go on."""
    from memoryd_server import maintenance

    outcomes: Counter[str] = Counter()
    settings = Settings(serve.data_folder(data), store=store)
    with _progress("Checking") as progress:
        for outcome, damage in maintenance.repair(settings, erase, progress):
            outcomes[outcome] += 1
            print_line(f"{outcome}: {damage}")
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
    print(f"{counts}." if outcomes else "No row is damaged.")
    if outcomes["damaged"]:
        note("error: damage remains. Restore a backup, or run this again with --erase.")
        raise typer.Exit(1)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """For work that may run for hours unattended, so that a log gets a line now and then."""
    line_at = time.monotonic() + _LINE_SECONDS

    def line(done: int, total: int) -> None:
        nonlocal line_at
        if time.monotonic() > line_at:
            line_at = time.monotonic() + _LINE_SECONDS
            print(f"{label}: {done:,} of {total:,}", file=sys.stderr)

    with progress_bar(label, in_bytes=False) as bar:
        yield bar if sys.stderr.isatty() else line
