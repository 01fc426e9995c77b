"""The settings of an engine that a client starts for itself."""

import os
from pathlib import Path

from memoryd_server.settings import Settings


def private_settings(data: Path, index: str | None, embedder: str | None) -> Settings:
    """Of the variables only the embedder's apply: a server's store or port must not leak in."""
    if embedder is None:
        embedder = os.environ.get("MEMORYD_EMBEDDER") or Settings.embedder
    remote = ":" in embedder
    return Settings(
        data=data,
        index=Settings.index if index is None else index,
        embedder=embedder,
        embedder_url=os.environ.get("MEMORYD_EMBEDDER_URL") if remote else None,
        embedder_api_key=os.environ.get("MEMORYD_EMBEDDER_API_KEY") if remote else None,
    )
