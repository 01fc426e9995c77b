"""The URL of a Qdrant server, and the settings in its query."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Meta

from memoryd_server.errors import SetupError

_GRPC_PORT = 6334
_FORM = "--index must look like qdrant://HOST:PORT?SETTING=VALUE"


class Options(msgspec.Struct, frozen=True):
    tls: bool = False
    # A file of certificates to trust in place of the usual ones.
    ca: str | None = None
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 30
    shards: Annotated[int, Meta(ge=1, le=1024)] = 1
    replicas: Annotated[int, Meta(ge=1, le=64)] = 1
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")] = "memoryd"


class Address(msgspec.Struct, frozen=True):
    target: str
    options: Options

    @classmethod
    def parse(cls, url: str) -> "Address":
        """No error repeats a value from the URL, where someone may have put a secret."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            raise SetupError(_FORM) from None
        if "@" in parts.netloc:
            raise SetupError(f"{_FORM}. Give the API key in MEMORYD_INDEX_API_KEY.")
        if not host or port == 0 or parts.path.strip("/") or parts.fragment:
            raise SetupError(_FORM)
        host = f"[{host}]" if ":" in host else host
        return cls(f"{host}:{port or _GRPC_PORT}", _options(parts.query))


def _options(query: str) -> Options:
    given, known = parse_qsl(query, keep_blank_values=True), Options.__struct_fields__
    for name, _ in given:
        if name not in known:
            shown = f" {name!r}" if re.fullmatch(r"[a-z_-]{1,16}", name) else ""
            raise SetupError(f"--index has an unknown setting{shown}. Use {', '.join(known)}.")
    if len(dict(given)) < len(given):
        raise SetupError("--index gives a setting twice")
    try:
        options = msgspec.convert(dict(given), Options, strict=False)
    except msgspec.ValidationError as error:
        raise SetupError(f"--index has a bad setting: {str(error).replace('$.', '')}") from None
    if options.ca is not None and not options.tls:
        raise SetupError("--index has the setting ca, which needs tls=true")
    return options
