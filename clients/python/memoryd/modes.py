"""Clients that bring an engine of their own. Its package is loaded only when one is made."""

import sys
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import grpc

from memoryd.blocking import Client, _Operations
from memoryd.client import DEFAULT_ADDRESS, Options
from memoryd.errors import FailedPreconditionError, invalid
from memoryd.transport import BlockingTransport

if TYPE_CHECKING:
    from memoryd.leases import Lease
    from memoryd_server.local.client import LocalFirstClient


class _LeasedTransport(BlockingTransport):
    lease: "Lease"

    async def sleep(self, seconds: float) -> None:
        """Calls pause only before a retry, which is when the server may have died."""
        self.lease.revive()
        await super().sleep(seconds)

    async def close(self) -> None:
        await super().close()
        self.lease.close()


class _LeasedOperations(_Operations):
    _transport_type = _LeasedTransport


class EmbeddedClient(Client):
    """A `Client` that keeps its server running. Until it closes, others may use its `address`."""

    def __init__(self, lease: "Lease", **options: Unpack[Options]) -> None:
        self.address = lease.address
        self._operations = _LeasedOperations(lease.address, **options)
        transport = self._operations._connection.transport
        assert isinstance(transport, _LeasedTransport)
        transport.lease = lease


def embedded(
    path: str | PathLike[str],
    *,
    index: str | None = None,
    embedder: str | None = None,
    **options: Unpack[Options],
) -> EmbeddedClient:
    """A client of a private server that keeps its data in the folder `path`.

    Processes that open one folder share its server, which stops when the last has gone.
    """
    _need_server("embedded")
    if sys.platform == "win32":
        raise FailedPreconditionError("memoryd.embedded needs Unix sockets. Run `memoryd serve`.")
    from memoryd.leases import Lease

    folder = _folder(path)
    settings = {"index": index, "embedder": embedder}
    try:
        lease = Lease(folder, {name: each for name, each in settings.items() if each is not None})
    except OSError as error:
        raise FailedPreconditionError(f"cannot use {folder}: {error.strerror}") from error
    try:
        return EmbeddedClient(lease, **options)
    except BaseException:
        lease.close()
        raise


def local_first(
    path: str | PathLike[str],
    address: str = DEFAULT_ADDRESS,
    *,
    index: str | None = None,
    embedder: str | None = None,
    flush_every: float | None = 1,
    credentials: grpc.ChannelCredentials | None = None,
    **options: Unpack[Options],
) -> "LocalFirstClient":
    """A client that writes to a shard in the folder `path`, and flushes it to `address`.

    `flush_every` is in seconds. With None, only `flush` and `close` send changes.
    """
    _need_server("local_first")
    if flush_every is not None and not flush_every > 0:
        raise invalid("flush_every", "must be above 0, or None")
    if index not in (None, "embedded", "qdrant-edge"):
        raise invalid("index", "must be embedded or qdrant-edge")
    from memoryd_server.local.client import LocalFirstClient
    from memoryd_server.local.settings import private_settings

    settings = private_settings(_folder(path), index, embedder)
    return LocalFirstClient(settings, address, credentials, options, flush_every)


def _need_server(function: str) -> None:
    if find_spec("memoryd_server") is None:
        raise ImportError(
            f"memoryd.{function} needs the server, and only the client is installed. "
            "In a clone of memoryd, run: pip uninstall memoryd-client && pip install .",
            name="memoryd_server",
        )


def _folder(path: str | PathLike[str]) -> Path:
    if path == "":
        raise invalid("path", "must not be empty")
    return Path(path).expanduser().resolve()
