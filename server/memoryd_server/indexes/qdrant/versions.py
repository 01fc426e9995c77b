"""The versions of Qdrant that the index needs."""

import re

from memoryd_server.errors import SetupError, quoted

_OLDEST = (1, 19)
_NEEDED = ".".join(map(str, _OLDEST))


def check_client(version: str) -> None:
    if _too_old(version):
        raise SetupError(
            f"--index qdrant needs qdrant-client {_NEEDED} or later, but {version} is installed. "
            "Upgrade it, or give the server an environment of its own."
        )


def check_server(version: str) -> None:
    if _too_old(version):
        raise SetupError(
            f"--index qdrant needs Qdrant {_NEEDED} or later, but the server is {quoted(version)}"
        )


def _too_old(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST
