"""The commands `spaces list`, `spaces create` and `spaces drop`."""

from dataclasses import asdict
from typing import Annotated

import typer

from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import counted, print_result, print_table

app = typer.Typer(help="List, create or drop the tenant's spaces.", no_args_is_help=True)


@app.command("list")
@shared_options
def list_spaces(target: Target) -> None:
    """List the spaces."""
    columns = ["name", "memory_count", "vector_size", "vector_model"]
    print_table(target, map(asdict, target.client.spaces()), columns)


@app.command()
@shared_options
def create(
    target: Target,
    name: str,
    vector_size: Annotated[int, typer.Option(help="When 0, the first vector settles it.")] = 0,
    own_vectors: Annotated[
        bool, typer.Option("--own-vectors", help="Give the space no embedder.")
    ] = False,
    exist_ok: Annotated[
        bool, typer.Option("--exist-ok", help="Succeed if the same space exists.")
    ] = False,
) -> None:
    """Create a space ahead of its first write."""
    space = target.client.create_space(
        name, vector_size=vector_size, own_vectors=own_vectors, exist_ok=exist_ok
    )
    print_result(target, asdict(space), f"The space {name} is ready.")


@app.command()
@shared_options
def drop(target: Target, name: str) -> None:
    """Erase a space with all its memories."""
    deleted = target.client.drop_space(name)
    print_result(target, {"deleted_count": deleted}, f"Dropped {name}, with {counted(deleted)}.")
