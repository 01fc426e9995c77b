"""`memoryd serve`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from memoryd_server.settings import Settings

LogLevel = StrEnum("LogLevel", ["debug", "info", "warning", "error"])
LogFormat = StrEnum("LogFormat", ["auto", "text", "json"])

Data = Annotated[
    Path | None,
    typer.Option(
        envvar="MEMORYD_DATA",
        metavar="DIR",
        help="Where the SQLite store and temporary files go.  [default: the user data folder]",
    ),
]
Store = Annotated[
    str,
    typer.Option(envvar="MEMORYD_STORE", metavar="URL", help="sqlite, postgresql://... or memory:"),
]
Index = Annotated[
    str,
    typer.Option(
        envvar="MEMORYD_INDEX", metavar="URL", help="embedded, qdrant://HOST:PORT or qdrant-edge"
    ),
]
IndexApiKey = Annotated[
    str | None, typer.Option(envvar="MEMORYD_INDEX_API_KEY", help="Qdrant's API key.")
]
Embedder = Annotated[
    str,
    typer.Option(
        envvar="MEMORYD_EMBEDDER",
        metavar="NAME",
        help="A model hub repository, a folder, openai:MODEL or none.",
    ),
]
EmbedderUrl = Annotated[
    str | None,
    typer.Option(envvar="MEMORYD_EMBEDDER_URL", metavar="URL", help="For openai:MODEL."),
]
EmbedderApiKey = Annotated[
    str | None, typer.Option(envvar="MEMORYD_EMBEDDER_API_KEY", help="For openai:MODEL.")
]


def data_folder(given: Path | None) -> Path:
    import platformdirs

    return given.expanduser() if given else platformdirs.user_data_path("memoryd", False)


def serve(
    listen: Annotated[
        str, typer.Option(envvar="MEMORYD_LISTEN", metavar="HOST:PORT", help="Or unix:PATH.")
    ] = Settings.listen,
    tls_cert: Annotated[
        Path | None,
        typer.Option(envvar="MEMORYD_TLS_CERT", metavar="FILE", help="Serve TLS with this chain."),
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(envvar="MEMORYD_TLS_KEY", metavar="FILE", help="The certificate's key."),
    ] = None,
    tls_client_ca: Annotated[
        Path | None,
        typer.Option(
            envvar="MEMORYD_TLS_CLIENT_CA",
            metavar="FILE",
            help="Admit only clients with a certificate from these authorities.",
        ),
    ] = None,
    data: Data = None,
    store: Store = Settings.store,
    store_connections: Annotated[
        int,
        typer.Option(envvar="MEMORYD_STORE_CONNECTIONS", min=2, help="The PostgreSQL pool's size."),
    ] = Settings.store_connections,
    index: Index = Settings.index,
    index_api_key: IndexApiKey = None,
    index_mib: Annotated[
        int, typer.Option(envvar="MEMORYD_INDEX_MIB", min=1, help="RAM for the embedded index.")
    ] = Settings.index_mib,
    embedder: Embedder = Settings.embedder,
    embedder_url: EmbedderUrl = None,
    embedder_api_key: EmbedderApiKey = None,
    cache: Annotated[
        str, typer.Option(envvar="MEMORYD_CACHE", metavar="URL", help="memory, redis://... or none")
    ] = Settings.cache,
    cache_ttl: Annotated[
        float,
        typer.Option(envvar="MEMORYD_CACHE_TTL", metavar="SECONDS", help="How long entries last."),
    ] = Settings.cache_ttl,
    cache_mib: Annotated[
        int, typer.Option(envvar="MEMORYD_CACHE_MIB", min=1, help="The size of --cache memory.")
    ] = Settings.cache_mib,
    hook: Annotated[
        list[str] | None,
        typer.Option(envvar="MEMORYD_HOOK", metavar="NAME", help="Run this hook. May be repeated."),
    ] = None,
    audit_log: Annotated[
        Path | None,
        typer.Option(
            envvar="MEMORYD_AUDIT_LOG", metavar="FILE", help="Append a line for each operation."
        ),
    ] = None,
    history_days: Annotated[
        float | None,
        typer.Option(
            envvar="MEMORYD_HISTORY_DAYS",
            min=0,
            help="How long a replaced version is kept.  [default: for ever]",
        ),
    ] = None,
    tenant_quota_mib: Annotated[
        int, typer.Option(envvar="MEMORYD_TENANT_QUOTA_MIB", min=1, help="What a tenant may store.")
    ] = Settings.tenant_quota_mib,
    tenant_rate: Annotated[
        int, typer.Option(envvar="MEMORYD_TENANT_RATE", min=1, help="A tenant's requests a second.")
    ] = Settings.tenant_rate,
    tenant_concurrency: Annotated[
        int,
        typer.Option(
            envvar="MEMORYD_TENANT_CONCURRENCY", min=1, help="A tenant's requests at work at once."
        ),
    ] = Settings.tenant_concurrency,
    idle_seconds: Annotated[
        float,
        typer.Option(envvar="MEMORYD_IDLE_SECONDS", min=0.1, help="For a stream's silent caller."),
    ] = Settings.idle_seconds,
    metrics_listen: Annotated[
        str | None,
        typer.Option(envvar="MEMORYD_METRICS_LISTEN", metavar="HOST:PORT", help="For Prometheus."),
    ] = None,
    workers: Annotated[
        int, typer.Option(envvar="MEMORYD_WORKERS", min=1, help="Processes that share the port.")
    ] = Settings.workers,
    drain_seconds: Annotated[
        float,
        typer.Option(envvar="MEMORYD_DRAIN_SECONDS", min=0, help="For open calls, on SIGTERM."),
    ] = Settings.drain_seconds,
    log_level: Annotated[LogLevel, typer.Option(envvar="MEMORYD_LOG_LEVEL")] = LogLevel.info,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="MEMORYD_LOG_FORMAT", help="auto is text on a terminal.")
    ] = LogFormat.auto,
) -> None:
    """Run the server."""
    # Calls are the unit of parallel work. These libraries' own threads would spin between them.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    from memoryd_server import daemon

    daemon.run(
        Settings(
            data=data_folder(data),
            listen=listen,
            tls_cert=tls_cert,
            tls_key=tls_key,
            tls_client_ca=tls_client_ca,
            store=store,
            store_connections=store_connections,
            index=index,
            index_api_key=index_api_key,
            index_mib=index_mib,
            embedder=embedder,
            embedder_url=embedder_url,
            embedder_api_key=embedder_api_key,
            cache=cache,
            cache_ttl=cache_ttl,
            cache_mib=cache_mib,
            hooks=tuple(hook or ()),
            audit_log=audit_log,
            history_days=history_days,
            tenant_quota_mib=tenant_quota_mib,
            tenant_rate=tenant_rate,
            tenant_concurrency=tenant_concurrency,
            idle_seconds=idle_seconds,
            metrics_listen=metrics_listen,
            workers=workers,
            drain_seconds=drain_seconds,
            log_level=log_level.value,
            log_format=log_format.value,
        )
    )
