"""The gRPC server around an engine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from memoryd_server import addresses, cores, descriptors, interceptors, limits
from memoryd_server.engine import Engine
from memoryd_server.errors import SetupError, explained
from memoryd_server.interceptors.base import Chain
from memoryd_server.interceptors.sentry import Sentry
from memoryd_server.interceptors.shares import MOST_CALLS
from memoryd_server.logs import log
from memoryd_server.metrics import Metrics
from memoryd_server.ports.hook import Hook
from memoryd_server.rpc import services, tls
from memoryd_server.rpc.reflection import Reflection
from memoryd_server.settings import Settings

_NAMES = (
    "Admin",
    "Artifact",
    "Graph",
    "History",
    "Memory",
    "Operator",
    "Snapshot",
    "Upkeep",
    "Usage",
)
SERVICES = [f"memoryd.v1.{name}Service" for name in _NAMES]

# Beyond those that admitted calls may hold, so that there is always one to refuse the next.
_SPARE_WORKERS = 64
_HEALTH_WORKERS = 64
_KEEPALIVE_MS = 120_000


class Server:
    def __init__(self, engine: Engine, settings: Settings, hooks: Sequence[Hook] = ()) -> None:
        self.engine = engine
        self._sentry = Sentry(engine.keyring, settings.idle_seconds)
        self.metrics = Metrics(engine, settings, self._sentry.open)
        self._workers = ThreadPoolExecutor(MOST_CALLS + _SPARE_WORKERS, "call", cores.enlist)
        self._read_ahead = ThreadPoolExecutor(MOST_CALLS, "read-ahead")
        self._health_workers = ThreadPoolExecutor(_HEALTH_WORKERS, "health")
        self._health = health.HealthServicer()
        self._healthy = False
        chain = interceptors.standard(settings, self.metrics, self._sentry, engine.keyring, hooks)
        self.grpc = grpc.server(
            self._workers,
            interceptors=[Chain(chain, self._workers, self._health_workers)],
            options=[
                # Otherwise a second server would silently take half of the calls.
                ("grpc.so_reuseport", int(settings.workers > 1)),
                ("grpc.max_receive_message_length", limits.REQUEST_BYTES),
                ("grpc.max_allowed_incoming_connections", descriptors.for_connections()),
                # Frees the connection of a caller that vanished, which nothing else would notice.
                ("grpc.keepalive_time_ms", _KEEPALIVE_MS),
                ("grpc.keepalive_permit_without_calls", 1),
            ],
        )
        self._register()
        self.address = self._listen(settings)

    def _listen(self, settings: Settings) -> str:
        listen = settings.listen
        credentials = tls.credentials(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
        if not addresses.is_local(listen):
            with explained():
                self.engine.keyring.refresh()
            if not self.engine.keyring.required:
                raise SetupError(
                    f"without API keys, anyone who reaches {listen} could read every tenant. Make "
                    "one with `memoryd keys create --all-tenants --role admin` and the same --data "
                    "or --store, or else listen on 127.0.0.1:PORT or unix:PATH."
                )
            if not credentials:
                log.warning("keys travel in clear text without --tls-cert and --tls-key")
        try:
            if credentials:
                port = self.grpc.add_secure_port(listen, credentials)
            else:
                port = self.grpc.add_insecure_port(listen)
        except RuntimeError:
            raise SetupError(
                f"cannot listen on {listen}: the port is in use, or the address is not this "
                "machine's. Stop the other server, or choose another with --listen HOST:PORT."
            ) from None
        return listen if addresses.is_socket(listen) else f"{listen.rpartition(':')[0]}:{port}"

    def _register(self) -> None:
        for name in _NAMES:
            stubs = import_module(f"memoryd.v1.{name.lower()}_service_pb2_grpc")
            handlers = getattr(services, f"{name}Service")(
                self.engine, self.metrics, self._read_ahead
            )
            getattr(stubs, f"add_{name}ServiceServicer_to_server")(handlers, self.grpc)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(
            Reflection([*SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME]), self.grpc
        )

    def start(self) -> None:
        self._report_health(True)
        self.grpc.start()
        self._sentry.start()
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
        self.engine.watches.close()
        stopped.wait()
        # Handlers outlive their calls, and must not find the store closed.
        for workers in (self._workers, self._read_ahead, self._health_workers):
            workers.shutdown()
        self._sentry.stop()
