"""Lets the server's embedder serve only the spaces of its own model."""

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, quoted
from memoryd_server.ports.embedder import Embedder


class Embedding:
    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder

    @property
    def model(self) -> str:
        """What a new space records."""
        return self._embedder.model if self._embedder else ""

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
