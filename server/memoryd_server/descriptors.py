"""Divides the process's file descriptors, so that connections cannot take those of the store."""

import resource
from contextlib import suppress

from memoryd_server import limits


def raise_limit() -> None:
    """The usual soft limit of 1,024 is there for programs that use `select`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, min(hard, 2 * limits.CONNECTIONS))
    # macOS may allow fewer than its hard limit says.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def for_connections() -> int:
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, limits.CONNECTIONS)
