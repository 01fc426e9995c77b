"""The command `mcp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from memoryd_server.cli.options import Target, shared_options
from memoryd_server.errors import SetupError

# A conversation should outlast a restart of the server.
_RETRY_SECONDS = 10

app = typer.Typer()


@app.command()
@shared_options
def mcp(
    target: Target,
    scope: Annotated[
        str, typer.Option(envvar="MEMORYD_SCOPE", help="The only subtree that the tools reach.")
    ] = "/",
    read_only: Annotated[
        bool, typer.Option("--read-only", envvar="MEMORYD_READ_ONLY", help="Offer only recall.")
    ] = False,
) -> None:
    """Serve memory tools to an MCP client, over standard input and output."""
    if not find_spec("mcp"):
        raise SetupError("to use this command, install memoryd with the extra [mcp]")
    from memoryd.frameworks.mcp import mcp_server

    client = target.client.with_options(retry_for=_RETRY_SECONDS)
    try:
        mcp_server(client, scope=scope, read_only=read_only).run()
    except* BrokenPipeError:
        # The client left before an answer.
        pass
