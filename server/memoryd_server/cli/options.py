"""The options that client commands share: where to connect, and which memories to select."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from memoryd import DEFAULT_ADDRESS, Client, Field, Filter, InvalidArgumentError, all_of, in_scope
from memoryd.filters import FilterLike

# Someone is waiting, and a server that is down has usually not been started.
_RETRY_SECONDS = 0.5

_CONDITION = re.compile(r"((?:[^`=!<>]|`[^`]*`)+)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_TESTS = {"=": "eq", "==": "eq", "!=": "ne", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}

WithVectors = Annotated[bool, typer.Option("--with-vectors", help="Include the vectors.")]


@dataclass(frozen=True)
class Target:
    client: Client
    space: str
    as_json: bool


def _target(
    server: Annotated[
        str, typer.Option(envvar="MEMORYD_SERVER", metavar="HOST:PORT", help="The server.")
    ] = DEFAULT_ADDRESS,
    tenant: Annotated[str | None, typer.Option(envvar="MEMORYD_TENANT", help="The tenant.")] = None,
    space: Annotated[str, typer.Option(envvar="MEMORYD_SPACE", help="The space.")] = "default",
    timeout: Annotated[
        float,
        typer.Option(envvar="MEMORYD_TIMEOUT", min=0, help="Seconds to wait for each answer."),
    ] = 300,
    as_json: Annotated[
        bool, typer.Option("--json", envvar="MEMORYD_JSON", help="Print JSON Lines.")
    ] = False,
) -> Target:
    client = Client(server, space=space, timeout=timeout, retry_for=_RETRY_SECONDS)
    return Target(client if tenant is None else client.with_options(tenant=tenant), space, as_json)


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


_GROUPS: dict[str, Callable[..., Any]] = {"selection": _selection, "target": _target}


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the parameters `target` and `selection` with the options that make them."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(make).parameters
        for name, make in _GROUPS.items()
        if name in parameters
    }

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, options in groups.items():
            arguments[name] = _GROUPS[name](**{option: arguments.pop(option) for option in options})
        with arguments["target"].client:
            command(**arguments)

    shown = [each for name, each in parameters.items() if name not in groups]
    shown += [each for options in groups.values() for each in options.values()]
    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in shown}
    return run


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
    if field in ("importance", "revision") or field.startswith("metadata."):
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
