"""A channel to a Qdrant server, whose faults come out as ours."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from qdrant_client import grpc as pb

from memoryd_server.errors import SetupError, Unavailable
from memoryd_server.indexes.qdrant import versions
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.indexes.qdrant.backend import Missing
from memoryd_server.indexes.qdrant.messages import Message

_CHANNEL_OPTIONS = (
    # Answers are bounded by the limits that we ask for.
    ("grpc.max_receive_message_length", -1),
    # gRPC would otherwise come to wait two minutes before it tries again.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
)
_REFUSALS = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
_CALLS_AT_ONCE = 16
_CHECK_SECONDS = 3


class Connection:
    def __init__(self, address: Address, api_key: str | None) -> None:
        if api_key and not re.fullmatch(r"[ -~]+", api_key):
            raise SetupError("the index's API key must be printable ASCII, on one line")
        self._timeout = address.options.timeout
        self._metadata = (("api-key", api_key),) if api_key else None
        self._channel = _channel(address)
        stubs: Any = pb
        self.points = stubs.PointsStub(self._channel)
        self.collections = stubs.CollectionsStub(self._channel)
        try:
            health = self.call(stubs.QdrantStub(self._channel).HealthCheck, pb.HealthCheckRequest())
            versions.check_server(health.version)
            self.check()
        except Unavailable as failure:
            self.close()
            raise SetupError(
                f"{failure.message} at {address.target}. Check that it is running, that this is "
                "its gRPC port, and the settings for TLS and the API key."
            ) from failure
        except SetupError:
            self.close()
            raise

    def call(self, method: Any, request: Message) -> Message:
        with _translated():
            return method(request, timeout=self._timeout, metadata=self._metadata)

    def call_each(self, method: Any, requests: Sequence[Message]) -> Iterator[Message]:
        for start in range(0, len(requests), _CALLS_AT_ONCE):
            calls = [
                method.future(request, timeout=self._timeout, metadata=self._metadata)
                for request in requests[start : start + _CALLS_AT_ONCE]
            ]
            with _translated():
                answers = [call.result() for call in calls]
            yield from answers

    def check(self) -> None:
        """Qdrant's own health call would pass whatever the key."""
        seconds = min(self._timeout, _CHECK_SECONDS)
        with _translated():
            request = pb.ListCollectionsRequest()
            self.collections.List(request, timeout=seconds, metadata=self._metadata)

    def close(self) -> None:
        self._channel.close()


def _channel(address: Address) -> grpc.Channel:
    # Without the scheme, gRPC takes a host named "unix" for a kind of address.
    target, options = f"dns:///{address.target}", address.options
    if not options.tls:
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
    try:
        trusted = None if options.ca is None else Path(options.ca).read_bytes()
    except OSError as error:
        raise SetupError(f"cannot read the ca file of --index: {error.strerror}") from None
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(trusted), _CHANNEL_OPTIONS)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.NOT_FOUND:
            raise Missing from error
        if error.code() in _REFUSALS:
            raise Unavailable("Qdrant refuses the API key") from error
        raise Unavailable("Qdrant is not available") from error
