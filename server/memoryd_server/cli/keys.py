"""The commands `keys create`, `keys list` and `keys revoke`, which open the store themselves."""

from enum import StrEnum
from typing import Annotated, Any

import typer
from google.protobuf.timestamp_pb2 import Timestamp

from memoryd_server.cli import serve
from memoryd_server.cli.options import AsJson, Ids, Style
from memoryd_server.cli.output import counted, note, print_result, print_table
from memoryd_server.model.keys import Key, Role
from memoryd_server.settings import Settings

app = typer.Typer(
    help="Make, list or revoke API keys. Give --data or --store as for serve.", no_args_is_help=True
)

RoleName = StrEnum("RoleName", ["read", "write", "admin"])


@app.command()
def create(
    tenants: Annotated[
        list[str] | None, typer.Option("--tenant", help="The key's tenant. Repeatable.")
    ] = None,
    all_tenants: Annotated[
        bool, typer.Option("--all-tenants", help="For every tenant, future ones too.")
    ] = False,
    role: Annotated[RoleName, typer.Option(help="Each includes those before it.")] = RoleName.write,
    scopes: Annotated[
        list[str] | None, typer.Option("--scope", help="Limit it to this subtree. Repeatable.")
    ] = None,
    name: Annotated[str, typer.Option(help="What it is for.")] = "",
    store: serve.Store = Settings.store,
    data: serve.Data = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print its token. From the first key on, every call needs one."""
    if bool(tenants) == all_tenants:
        raise typer.BadParameter("give either --tenant NAME or --all-tenants")
    from memoryd_server import maintenance

    settings = Settings(serve.data_folder(data), store=store)
    with maintenance.keys(settings, create=True) as (keys, where):
        key, token = keys.create(Role[role.value], tenants or None, scopes or (), name)
    print_result(Style(as_json), {**_record(key), "token": token}, token)
    note(f"Made the key {key.id} in {where}. Its token cannot be shown again.")


@app.command("list")
def list_keys(
    store: serve.Store = Settings.store, data: serve.Data = None, as_json: AsJson = False
) -> None:
    """List the keys, revoked ones too."""
    from memoryd_server import maintenance

    with maintenance.keys(Settings(serve.data_folder(data), store=store)) as (keys, _):
        records = list(map(_record, keys.all()))
    columns = "id", "name", "role", "tenants", "all_tenants", "scopes", "create_time", "revoke_time"
    print_table(Style(as_json), records, columns)


@app.command()
def revoke(
    ids: Ids, store: serve.Store = Settings.store, data: serve.Data = None, as_json: AsJson = False
) -> None:
    """Revoke keys. Once this returns, no server accepts them, not even on open streams."""
    from memoryd_server import maintenance

    with maintenance.keys(Settings(serve.data_folder(data), store=store)) as (keys, _):
        keys.revoke(ids)
    count = len(set(ids))
    sentence = f"Revoked {counted(count, 'key', 'keys')}."
    print_result(Style(as_json), {"revoked_count": count}, sentence)


def _record(key: Key) -> dict[str, Any]:
    def time(nanos: int) -> str | None:
        return Timestamp(seconds=nanos // 10**9).ToJsonString() if nanos else None

    record = {
        "id": key.id,
        "name": key.name,
        "role": key.role.name,
        "tenants": sorted(key.tenants or ()),
        "all_tenants": key.tenants is None,
        "scopes": list(key.scopes),
        "create_time": time(key.create_time),
        "revoke_time": time(key.revoke_time),
    }
    return {name: value for name, value in record.items() if value}
