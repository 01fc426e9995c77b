"""The options that client commands share: where to connect, what to select, what to write."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from memoryd import DEFAULT_ADDRESS, Client, Field, Filter, InvalidArgumentError, all_of, in_scope
from memoryd.filters import FilterLike
from memoryd_server.limits import CONTENT_BYTES

# Someone is waiting, and a server that is down has usually not been started.
_RETRY_SECONDS = 0.5
_RESTART_SECONDS = 60

_CONDITION = re.compile(r"((?:[^`=!<>]|`[^`]*`)+)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_TESTS = {"=": "eq", "==": "eq", "!=": "ne", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}

Server = Annotated[
    str, typer.Option(envvar="MEMORYD_SERVER", metavar="HOST:PORT", help="The server.")
]
Id = Annotated[str, typer.Argument(metavar="ID")]
Ids = Annotated[list[str], typer.Argument(metavar="ID...")]
Text = Annotated[str, typer.Argument(help="The content, or - to read it from standard input.")]
Vector = Annotated[str | None, typer.Option(metavar="JSON", help="Such as [0.1, 0.7].")]
AsJson = Annotated[bool, typer.Option("--json", envvar="MEMORYD_JSON", help="Print JSON Lines.")]
WithVectors = Annotated[bool, typer.Option("--with-vectors", help="Include the vectors.")]


@dataclass(frozen=True)
class Style:
    as_json: bool


@dataclass(frozen=True)
class Target(Style):
    client: Client
    space: str

    def patient_client(self) -> Client:
        """For long work: it waits for a server that restarts, but not for one that is down now."""
        next(self.client.spaces())
        return self.client.with_options(retry_for=_RESTART_SECONDS)


def _credentials(
    tls: Annotated[bool, typer.Option("--tls", envvar="MEMORYD_TLS", help="Use TLS.")] = False,
    ca: Annotated[
        Path | None,
        typer.Option(envvar="MEMORYD_CA", metavar="FILE", help="Use TLS, and trust only these."),
    ] = None,
    cert: Annotated[
        Path | None,
        typer.Option(envvar="MEMORYD_CERT", metavar="FILE", help="Use TLS, with this certificate."),
    ] = None,
    cert_key: Annotated[
        Path | None, typer.Option(envvar="MEMORYD_CERT_KEY", metavar="FILE", help="Its key.")
    ] = None,
) -> grpc.ChannelCredentials | None:
    if bool(cert) != bool(cert_key):
        raise InvalidArgumentError("--cert and --cert-key go together")
    if not (tls or ca or cert):
        return None
    return grpc.ssl_channel_credentials(
        *(f.read_bytes() if f else None for f in (ca, cert_key, cert))
    )


def _target(
    credentials: grpc.ChannelCredentials | None,
    server: Server = DEFAULT_ADDRESS,
    api_key: Annotated[
        str | None, typer.Option(envvar="MEMORYD_API_KEY", help="Better given as the variable.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(envvar="MEMORYD_TENANT", help="The tenant.")] = None,
    user: Annotated[
        str | None, typer.Option(envvar="MEMORYD_USER", help="Recorded with changes and feedback.")
    ] = None,
    space: Annotated[str, typer.Option(envvar="MEMORYD_SPACE", help="The space.")] = "default",
    timeout: Annotated[
        float,
        typer.Option(envvar="MEMORYD_TIMEOUT", min=0, help="Seconds to wait for each answer."),
    ] = 300,
    as_json: AsJson = False,
) -> Target:
    client = Client(
        server, credentials=credentials, space=space, timeout=timeout, retry_for=_RETRY_SECONDS
    )
    if api_key is not None:
        client = client.with_options(api_key=api_key)
    if user is not None:
        client = client.with_options(user=user)
    return Target(as_json, client if tenant is None else client.with_options(tenant=tenant), space)


def _selection(
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scope", help="In this subtree. Repeat for any of several."),
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="With this tag. Repeat for all of several.")
    ] = None,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--where", metavar="TEST", help="Such as kind=fact or 'metadata.n>=3'. Repeatable."
        ),
    ] = None,
    filters: Annotated[
        list[str] | None,
        typer.Option("--filter", metavar="JSON", help="A filter dict of the Python client."),
    ] = None,
) -> Filter | None:
    parts: list[FilterLike] = [
        *([in_scope(*scopes)] if scopes else []),
        *(Field("tags") == tag for tag in tags or ()),
        *map(_condition, conditions or ()),
        *(json_option("--filter", text) for text in filters or ()),
    ]
    return all_of(*parts) if parts else None


def _fields(
    scope: Annotated[str | None, typer.Option(help="A path such as /acme/support.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Repeatable.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as fact or preference.")] = None,
    importance: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="A JSON object.")] = None,
    source: Annotated[str | None, typer.Option(help="Who said or wrote it.")] = None,
    thread: Annotated[str | None, typer.Option(help="The conversation that it is part of.")] = None,
    create_time: Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601.")] = None,
    expire_time: Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601.")] = None,
    ttl: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Expire when unused for, say, 30d.")
    ] = None,
    pinned: Annotated[
        bool, typer.Option("--pinned", help="Never decay, prune or merge it.")
    ] = False,
    vector: Vector = None,
) -> dict[str, Any]:
    """Those that are given."""
    fields = {
        "scope": scope,
        "tags": tags or None,
        "kind": kind,
        "importance": importance,
        "metadata": None if metadata is None else json_option("--metadata", metadata),
        "source": source,
        "thread": thread,
        "create_time": create_time,
        "expire_time": expire_time,
        "ttl": ttl,
        "pinned": pinned or None,
        "vector": None if vector is None else json_option("--vector", vector),
    }
    return {name: value for name, value in fields.items() if value is not None}


_GROUPS: dict[str, Callable[..., Any]] = {
    "credentials": _credentials,
    "fields": _fields,
    "selection": _selection,
    "target": _target,
}


def _options(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Its parameters, with each that names a group replaced by that group's options."""
    parameters = inspect.signature(function).parameters
    own = [each for name, each in parameters.items() if name not in _GROUPS]
    groups = (make for name, make in _GROUPS.items() if name in parameters)
    return own + [each for make in groups for each in _options(make)]


def _arguments(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _GROUPS[name](**_arguments(_GROUPS[name], given)) if name in _GROUPS else given[name]
        for name in inspect.signature(function).parameters
    }


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces parameters such as `target` and `selection` with their options."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        arguments = _arguments(command, given)
        with arguments["target"].client if "target" in arguments else nullcontext():
            command(**arguments)

    shown = _options(command)
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run


def content_of(text: str) -> str:
    """For "-", standard input without its last line break."""
    if text != "-":
        return text
    given = sys.stdin.buffer.read(CONTENT_BYTES + len("\r\n") + 1)
    content = given.removesuffix(b"\n").removesuffix(b"\r")
    if not 0 < len(content) <= CONTENT_BYTES:
        raise InvalidArgumentError(f"standard input must hold 1 to {CONTENT_BYTES:,} bytes")
    return content.decode(sys.stdin.encoding, "surrogateescape")


def json_option(option: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InvalidArgumentError(f"{option} is not JSON: {error}") from None


def _condition(text: str) -> dict[str, Any]:
    match = _CONDITION.fullmatch(text)
    if not match or not match[3].strip():
        raise InvalidArgumentError(
            f"--where {text!r} must be a field, one of = != < <= > >=, and a value"
        )
    field, test, value = match[1].strip(), _TESTS[match[2]], match[3].strip()
    # Other fields hold text or times, so that id=7 and tags=true mean what they say.
    if field in ("importance", "revision", "pinned", "forgotten") or field.startswith("metadata."):
        value = _json_or_text(value)
    if value is None and test in ("eq", "ne"):
        null = {field: {"is_null": True}}
        return null if test == "eq" else {"none_of": [null]}
    return {field: {test: value}}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
