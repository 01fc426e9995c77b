"""What a server tells of itself, to `memoryd status` and to Prometheus. No tenant is named."""

import time
from collections import Counter
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from memoryd.v1.operator_service_pb2 import GetStatusResponse
from memoryd_server import adapters, addresses
from memoryd_server.engine import Engine
from memoryd_server.errors import Failure, SetupError
from memoryd_server.model import times
from memoryd_server.settings import Settings

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

# Each metric's field in the status, and its help.
_GAUGES = {
    "open_calls": ("open_call_count", "Calls that have begun and not ended."),
    "index_lag": ("index_lag", "Writes that the index has yet to apply."),
    "index_ram_bytes": ("index_ram_bytes", "RAM that the embedded index holds."),
}
_COUNTERS = {
    "retries": ("retry_count", "Repeats of work after a backend's passing fault."),
    "cache_hits": ("cache_hit_count", "Look-ups that the cache answered."),
    "cache_misses": ("cache_miss_count", "Look-ups that the cache did not answer."),
}
_SIZES = {
    "tenants": ("tenant_count", "Tenants that have a space."),
    "spaces": ("space_count", "Spaces of all tenants."),
    "memories": ("memory_count", "Memories of all tenants."),
    "stored_bytes": ("stored_bytes", "What counts towards all tenants' quotas."),
}


class Metrics(Collector):
    def __init__(self, engine: Engine, settings: Settings, open_calls: Sized) -> None:
        self._engine, self._settings, self._open_calls = engine, settings, open_calls
        self._started = time.time_ns()
        self._calls: Counter[tuple[str, str]] = Counter()
        self._retries = 0
        self._latency = prometheus.Histogram(
            "memoryd_request_seconds",
            "From a request to its answer. In Upsert and SearchMany, each message is one.",
            ["method"],
            buckets=_BUCKETS,
            registry=None,
        )
        self._latency_of = cache(self._latency.labels)

    def count_call(self, method: str, code: str, retries: int) -> None:
        self._calls[method, code] += 1
        self._retries += retries

    def time_request(self, method: str, seconds: float) -> None:
        self._latency_of(method).observe(seconds)

    def status(self) -> GetStatusResponse:
        status = self._of_process()
        status.MergeFrom(GetStatusResponse(**self._engine.store.totals()._asdict()))
        return status

    def _of_process(self) -> GetStatusResponse:
        engine = self._engine
        status = GetStatusResponse(
            version=version("memoryd"),
            start_time=times.timestamp(self._started),
            store=adapters.scheme(self._settings.store),
            index=adapters.scheme(self._settings.index),
            embedder=engine.embedder.model if engine.embedder else "",
            keys_required=engine.keyring.required,
            index_lag=engine.follower.backlog.lag(),
            index_ram_bytes=engine.follower.usage().resident_bytes,
            open_call_count=len(self._open_calls),
            retry_count=self._retries,
            cache_hit_count=engine.cache_lookups["hit"],
            cache_miss_count=engine.cache_lookups["miss"],
        )
        for (_, code), count in list(self._calls.items()):
            status.call_counts[code] += count
        return status

    def collect(self) -> Iterator[Metric]:
        try:
            status, gauges = self.status(), _GAUGES | _SIZES
        except Failure:
            # The rest matters most while the store is down.
            status, gauges = self._of_process(), _GAUGES
        for family, table in ((GaugeMetricFamily, gauges), (CounterMetricFamily, _COUNTERS)):
            for name, (field, help_text) in table.items():
                yield family(f"memoryd_{name}", help_text, value=getattr(status, field))
        calls = CounterMetricFamily("memoryd_calls", "Ended calls.", labels=["method", "code"])
        for labels, count in list(self._calls.items()):
            calls.add_metric(labels, count)
        yield calls
        yield from self._latency.collect()

    @contextmanager
    def serving(self, listen: str) -> Iterator[str]:
        """Serves them over HTTP, and gives the address."""
        registry = prometheus.CollectorRegistry()
        registry.register(self)
        prometheus.ProcessCollector(registry=registry)
        host, port = addresses.split("--metrics-listen", listen)
        try:
            server, _ = prometheus.start_http_server(port, host.strip("[]"), registry)
        except OSError as error:
            raise SetupError(f"cannot serve metrics on {listen}: {error.strerror}") from None
        with server:
            try:
                yield f"{host}:{server.server_port}"
            finally:
                server.shutdown()
