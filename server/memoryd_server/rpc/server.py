"""The gRPC server around an engine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from memoryd_server import interceptors, limits
from memoryd_server.engine import Engine
from memoryd_server.errors import SetupError
from memoryd_server.ports.hook import Hook
from memoryd_server.rpc import services
from memoryd_server.rpc.reflection import Reflection

_NAMES = ("Admin", "Artifact", "Graph", "History", "Memory", "Snapshot", "Upkeep", "Usage")
SERVICES = [f"memoryd.v1.{name}Service" for name in _NAMES]

# Beyond those that streams may hold.
_CALL_WORKERS = 64


class Server:
    def __init__(
        self,
        engine: Engine,
        listen: str,
        *,
        share_port: bool = False,
        credentials: grpc.ServerCredentials | None = None,
        hooks: Sequence[Hook] = (),
    ) -> None:
        # gRPC would take a missing port for 443, and a number that is too large for another.
        host, _, port = listen.rpartition(":")
        if not (host.startswith("unix") or (host and port.isdecimal() and int(port) < 2**16)):
            raise SetupError(f"--listen must be HOST:PORT or unix:PATH, not {listen!r}")
        self.engine = engine
        self._workers = ThreadPoolExecutor(
            2 * limits.STREAMS + limits.WATCHES + _CALL_WORKERS, "call"
        )
        self._read_ahead = ThreadPoolExecutor(limits.STREAMS, "read-ahead")
        self._health = health.HealthServicer()
        self._healthy = False
        self.grpc = grpc.server(
            self._workers,
            interceptors=[interceptors.standard(hooks)],
            options=[
                # Otherwise a second server would silently take half of the calls.
                ("grpc.so_reuseport", int(share_port)),
                ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
            ],
        )
        self._register()
        try:
            if credentials:
                bound = self.grpc.add_secure_port(listen, credentials)
            else:
                bound = self.grpc.add_insecure_port(listen)
        except RuntimeError:
            raise SetupError(
                f"cannot listen on {listen}: the port is in use, or the address is not this "
                "machine's. Stop the other server, or choose another with --listen HOST:PORT."
            ) from None
        self.address = listen if host.startswith("unix") else f"{host}:{bound}"

    def _register(self) -> None:
        for name in _NAMES:
            stubs = import_module(f"memoryd.v1.{name.lower()}_service_pb2_grpc")
            handlers = getattr(services, f"{name}Service")(self.engine, self._read_ahead)
            getattr(stubs, f"add_{name}ServiceServicer_to_server")(handlers, self.grpc)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(
            Reflection([*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME]), self.grpc
        )

    def start(self) -> None:
        self._report_health(True)
        self.grpc.start()
        self.engine.janitor.start(self._report_health)

    def _report_health(self, healthy: bool) -> None:
        if healthy != self._healthy:
            self._healthy, states = healthy, health_pb2.HealthCheckResponse
            for name in ("", *SERVICES):
                self._health.set(name, states.SERVING if healthy else states.NOT_SERVING)

    def stop(self, grace_seconds: float) -> None:
        """Refuses new calls, and lets open ones finish for a while."""
        self._health.enter_graceful_shutdown()
        stopped = self.grpc.stop(grace_seconds)
        self.engine.ledger.bell.close()
        stopped.wait()
        # Handlers outlive their calls, and must not find the store closed.
        self._workers.shutdown()
        self._read_ahead.shutdown()
