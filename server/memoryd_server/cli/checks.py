"""The commands `health`, `status` and `verify`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import grpc
import typer

from memoryd import DEFAULT_ADDRESS
from memoryd_server.cli.options import Server, Target, shared_options
from memoryd_server.cli.output import counted, note, print_records, print_result

if TYPE_CHECKING:
    from memoryd import Verification

app = typer.Typer()


@app.command()
@shared_options
def health(
    credentials: grpc.ChannelCredentials | None,
    server: Server = DEFAULT_ADDRESS,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for the answer.")] = 5,
) -> None:
    """Succeed if the server, its store and its index are up."""
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    channel = (
        grpc.secure_channel(server, credentials) if credentials else grpc.insecure_channel(server)
    )
    with channel:
        try:
            stub: Any = health_pb2_grpc.HealthStub(channel)
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout)
        except grpc.RpcError as error:
            note(f"error: no answer from {server}: {error.code().name}")
            raise typer.Exit(1) from None
    print(answer.ServingStatus.Name(answer.status))
    if answer.status != answer.SERVING:
        raise typer.Exit(1)


@app.command()
@shared_options
def status(target: Target) -> None:
    """Show the server's settings, sizes and counts."""
    found = target.client.status()
    started = found.start_time.isoformat(timespec="seconds")
    print_records(target, [{**asdict(found), "start_time": started}])


@app.command()
@shared_options
def verify(
    target: Target,
    context: typer.Context,
    repair: Annotated[
        bool, typer.Option("--repair", help="Build the index again where it differs.")
    ] = False,
) -> None:
    """Compare the server's index with the store, for all the tenant's spaces or for --space."""
    source = context.get_parameter_source("space")
    named = source is not None and source.name != "DEFAULT"
    sound = True
    for name in [target.space] if named else [each.name for each in target.client.spaces()]:
        found = target.client.with_options(space=name).verify_index(repair=repair)
        print_result(target, {"space": name, **asdict(found)}, f"{name}: {_verdict(found)}")
        sound &= found.sound
    if not sound:
        advice = "even after a rebuild" if repair else "and --repair builds it again"
        note(f"error: the index differs from the store, {advice}")
        raise typer.Exit(1)


def _verdict(found: "Verification") -> str:
    counts = (
        f"{counted(found.memory_count)}, {found.missing_count:,} missing, "
        f"{found.stray_count:,} stray, {found.outdated_count:,} outdated."
    )
    return f"{counts} Repaired." if found.repaired else counts
