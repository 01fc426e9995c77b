"""Measures the server's model once, when it first embeds a query."""

from memoryd_server.engine.embedding import Embedding
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking import background
from memoryd_server.ranking.background import Background, Yardstick

# Some embedding services take no more in one request.
_AT_ONCE = 32


class Backgrounds:
    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self._yardstick: Yardstick | None = None

    def of(self, query: Floats) -> Background:
        """For a unit vector from the server's model."""
        # With no lock, so that no search waits on another's embedder. The first few may all do it.
        if self._yardstick is None:
            embedder = self._embedding.embedder_for(self._embedding.model)
            batches = by_bytes(background.sentences(), len, most=_AT_ONCE)
            self._yardstick = Yardstick([each for some in batches for each in embedder.embed(some)])
        return self._yardstick.background(query)
