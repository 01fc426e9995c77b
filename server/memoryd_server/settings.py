"""What an operator chooses. docs/server.md gives the flag and the variable of each."""

from dataclasses import dataclass, field
from pathlib import Path

from memoryd_server import embedders


@dataclass(frozen=True)
class Settings:
    data: Path
    listen: str = "127.0.0.1:50051"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    # URLs may hold passwords.
    store: str = field(default="sqlite", repr=False)
    store_connections: int = 16
    index: str = field(default="embedded", repr=False)
    index_api_key: str | None = field(default=None, repr=False)
    index_mib: int = 2048
    embedder: str = embedders.DEFAULT
    embedder_url: str | None = field(default=None, repr=False)
    embedder_api_key: str | None = field(default=None, repr=False)
    cache: str = field(default="memory", repr=False)
    cache_ttl: float = 600
    cache_mib: int = 64
    hooks: tuple[str, ...] = ()
    audit_log: Path | None = None
    # None keeps all versions.
    history_days: float | None = None
    tenant_quota_mib: int = 1024 * 1024
    tenant_rate: int = 10_000
    tenant_concurrency: int = 16
    idle_seconds: float = 600
    metrics_listen: str | None = None
    workers: int = 1
    drain_seconds: float = 10
    log_level: str = "info"
    log_format: str = "auto"
