"""Caches the vectors of queries. Those of memories are not kept, so that erasing is complete."""

from collections.abc import Sequence
from typing import Any

from memoryd_server.caches.arrays import ArrayCache, Arrays
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.embedder import Embedder

_FLOAT = "<f4"


class CachedEmbedder:
    """Caches nothing until `for_tenant` says whose the queries are."""

    def __init__(self, embedder: Embedder, cache: ArrayCache) -> None:
        self._embedder, self._cache = embedder, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._embedder, name)

    def for_tenant(self, tenant: str) -> Embedder:
        return _TenantEmbedder(self._embedder, self._cache, tenant)


class _TenantEmbedder(CachedEmbedder):
    def __init__(self, embedder: Embedder, cache: ArrayCache, tenant: str) -> None:
        super().__init__(embedder, cache)
        self._tenant = tenant

    def embed_query(self, text: str) -> Floats:
        def compute() -> Arrays:
            return [self._embedder.embed_query(text)]

        question = "query", self._embedder.model, text
        return self._cache.recall(self._tenant, question, _FLOAT, compute)[0]

    def embed_pieces(self, text: str, pieces: Sequence[str]) -> tuple[Floats, Floats | None]:
        def compute() -> Arrays:
            return [part for part in self._embedder.embed_pieces(text, pieces) if part is not None]

        question = "pieces", self._embedder.model, text, list(pieces)
        vector, *rows = self._cache.recall(self._tenant, question, _FLOAT, compute)
        return vector, rows[0] if rows else None
