"""The commands `tenants list` and `tenants erase`."""

from dataclasses import asdict, fields

import typer

from memoryd import Tenant
from memoryd_server.cli.options import Target, shared_options
from memoryd_server.cli.output import counted, print_result, print_table

app = typer.Typer(help="List tenants with their usage, or erase one.", no_args_is_help=True)


@app.command("list")
@shared_options
def list_tenants(target: Target) -> None:
    """List the tenants, with what each holds."""
    columns = [field.name for field in fields(Tenant)]
    print_table(target, map(asdict, target.client.tenants()), columns)


@app.command()
@shared_options
def erase(target: Target, name: str) -> None:
    """Erase all that a tenant holds, and take it out of its keys."""
    erased = target.client.erase_tenant(name)
    keys = counted(erased.revoked_key_count, "key", "keys")
    sentence = f"Erased {name}, with {counted(erased.deleted_count)}. Revoked {keys}."
    print_result(target, asdict(erased), sentence)
