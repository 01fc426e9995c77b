"""Strands' MemoryStore."""

import asyncio
import copy
from dataclasses import dataclass
from typing import Any, Self, Unpack

from strands.memory.types import MemoryEntry, MemoryStore, MemoryStoreConfig, SearchOptions

from memoryd import DEFAULT_ADDRESS, Field
from memoryd.arguments import at_least_one, check_keywords
from memoryd.errors import invalid
from memoryd.frameworks.binding import Binding, Server, labels_of, scope_of

_USUAL_RESULTS = 10
_QUERY_CHARACTERS = 16_000
# Where Strands' own store reports a match's score.
_SCORE = "_relevanceScore"


@dataclass(slots=True)
class Added:
    """The new memory, or the one that already had this text."""

    id: str


class MemorydStore(MemoryStore):
    """For `MemoryManager(stores=[...])`. Stores of one name share their memories.

    It has no `add_messages`, since Strands would then stop extracting facts.
    """

    def __init__(
        self,
        server: Server = DEFAULT_ADDRESS,
        *,
        space: str | None = None,
        **config: Unpack[MemoryStoreConfig],
    ) -> None:
        check_keywords(config, MemoryStoreConfig)
        if not config.get("name", "").strip():
            raise invalid("name", "must not be blank")
        self.name = config["name"]
        self.description = config.get("description")
        self.max_search_results = config.get("max_search_results")
        self.writable = config.get("writable", True)
        self.extraction = config.get("extraction")
        if self.max_search_results is not None:
            at_least_one("max_search_results", self.max_search_results)
        self._scope = scope_of([self.name])
        self._binding = Binding(server, space, "strands", "server")

    def namespace(self, *labels: str) -> Self:
        """A store on the same connection whose memories no other sees, such as one user's."""
        other = copy.copy(self)
        other._scope = scope_of([*labels_of(self._scope), *labels])
        return other

    async def search(self, query: str, options: SearchOptions | None = None) -> list[MemoryEntry]:
        limit = (options or {}).get("max_search_results")
        if limit is None:
            limit = self.max_search_results or _USUAL_RESULTS
        at_least_one("max_search_results", limit)
        if not (query := searchable(query)):
            return []
        hits = await asyncio.to_thread(
            self._binding.client.search, query, filter=Field("scope") == self._scope, limit=limit
        )
        return [
            MemoryEntry(hit.memory.content, metadata={**hit.memory.metadata, _SCORE: hit.score})
            for hit in hits
        ]

    async def add(self, content: str, metadata: dict[str, Any] | None = None) -> Added:
        if not self.writable:
            raise invalid(f"the store {self.name!r:.60}", "is not writable")
        if not content.strip():
            raise invalid("content", "must not be blank")
        add = self._binding.client.add
        return Added(
            await asyncio.to_thread(
                add, content, scope=self._scope, metadata=metadata or {}, dedupe=True
            )
        )

    def close(self) -> None:
        """Closes its namespaces too."""
        self._binding.close()


def searchable(query: str) -> str:
    """Strands searches with the user's whole message. This much always fits the server's limit."""
    return query.strip()[:_QUERY_CHARACTERS]
