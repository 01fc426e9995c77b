"""Reads of one generation, each with proof that the collection still has it."""

from msgspec import Struct

from memoryd_server.analysis.query import Query
from memoryd_server.indexes.qdrant import fields
from memoryd_server.indexes.qdrant.backend import Backend, Condition, Filter, Hit, Search
from memoryd_server.indexes.qdrant.generations import Behind, Generation, horizon_of
from memoryd_server.model.records import Position


class View(Struct):
    backend: Backend
    generation: Generation
    proof: Search
    # As the last proof showed it.
    horizon: Position

    def passing(self, query: Query, *also: Condition) -> Filter:
        return fields.passing(query, self.generation.id, self.generation.memories, *also)

    def search(self, search: Search) -> list[Hit]:
        return self._proven(search)[0]

    def prove(self) -> None:
        """Follows the calls that Qdrant cannot put in a batch."""
        self._proven()

    def _proven(self, *searches: Search) -> list[list[Hit]]:
        *found, markers = self.backend.search(self.generation.size, [*searches, self.proof])
        if len(markers) < self.proof.limit:
            raise Behind
        self.horizon = horizon_of(markers)
        return found
