"""Lets the server's embedder serve only the spaces of its own model."""

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, not_allowed, quoted
from memoryd_server.ports.embedder import Embedder, KnowsTenants


def own_vectors_refused() -> Failure:
    """A space of callers' own vectors has no embedder, in any scope."""
    return not_allowed(
        "a key that is limited to scopes cannot start a space with its own vectors. "
        "Create the space first, with a key for the whole tenant."
    )


class Embedding:
    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        # Asked once, because the test takes longer than a cache's miss.
        self._for_tenant = embedder.for_tenant if isinstance(embedder, KnowsTenants) else None

    @property
    def model(self) -> str:
        """What a new space records."""
        return self._embedder.model if self._embedder else ""

    def for_queries(self, tenant: str, model: str) -> Embedder:
        embedder = self.embedder_for(model)
        return self._for_tenant(tenant) if self._for_tenant else embedder

    def embedder_for(self, model: str) -> Embedder:
        if not model:
            raise Failure(
                error_pb2.ERROR_REASON_EMBEDDER_UNUSABLE,
                "the space has no embedder: send a vector, or search by keyword",
            )
        if self._embedder is None or model != self.model:
            ours = quoted(self.model) if self._embedder else "no embedder"
            raise Failure(
                error_pb2.ERROR_REASON_MODEL_MISMATCH,
                f"the space's vectors come from {quoted(model)}, and this server runs {ours}. "
                "Start it with that model, move the space with `memoryd reembed`, send your own "
                "vector, or search by keyword.",
            )
        return self._embedder
