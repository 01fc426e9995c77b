"""Reads that see the shard's changes over the centre's memories.

The shard is read first. A change that is flushed meanwhile is then in its answer, and one that was
flushed before is in the centre's.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import TypeVar

from memoryd.arguments import build
from memoryd.blocking import Client
from memoryd.errors import MemorydError, NotFoundError
from memoryd.filters import FilterLike, encode_filter
from memoryd.memories import Memory, decode_memory
from memoryd.searches import Hit, Hits, Search, decode_hits, encode_search
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.local.delivery import OUTAGES
from memoryd_server.local.merging import merged
from memoryd_server.local.shard import CALLER, DELETED, WRITTEN, Shard

T = TypeVar("T")


class Found(list[T]):
    """A read's results. With an `outage`, the centre gave no answer and they are local only."""

    def __init__(self, items: Iterable[T], outage: MemorydError | None) -> None:
        super().__init__(items)
        self.outage = outage


class Reads:
    def __init__(self, shard: Shard, centre: Client) -> None:
        self._shard = shard
        self._centre = centre

    def get(self, ids: Sequence[str], with_vectors: bool) -> Found[Memory]:
        request = build(pb.GetRequest, ids=ids, with_vectors=with_vectors)
        with self._shard.held() as engine:
            parts = engine.reads.get(CALLER, request)
            local = [decode_memory(each, with_vectors) for part in parts for each in part.memories]
            others = [each for each in ids if not self._shard.covers(each)]
        central, outage = _ask(
            lambda: self._centre.get_many(others, with_vectors=with_vectors) if others else []
        )
        found = {memory.id: memory for memory in (*local, *(central or ()))}
        return Found((found[each] for each in dict.fromkeys(ids) if each in found), outage)

    def newest(
        self, filter: FilterLike | None, limit: int | None, with_vectors: bool
    ) -> Found[Memory]:
        request = pb.ListRequest(
            filter=encode_filter(filter), page_size=limits.PAGE_NAMES, with_vectors=with_vectors
        )
        found: list[Memory] = []
        with self._shard.held() as engine:
            covered = self._covered()
            while limit is None or len(found) < limit:
                page = engine.listing.page(CALLER, request)
                found += [decode_memory(each, with_vectors) for each in page.memories]
                request.page_token = page.next_page_token
                if not request.page_token:
                    break

        def uncovered() -> list[Memory]:
            most = None if limit is None else limit + len(covered)
            listed = self._centre.list(filter, limit=most, with_vectors=with_vectors)
            return list(islice((each for each in listed if each.id not in covered), limit))

        central, outage = _ask(uncovered)
        found += central or ()
        found.sort(key=lambda memory: memory.id)
        found.sort(key=lambda memory: memory.create_time or 0, reverse=True)
        return Found(found[:limit], outage)

    def search(self, search: Search) -> Found[Hit]:
        request, local = encode_search(search, WRITTEN), Hits()
        with self._shard.held() as engine:
            covered = self._covered()
            if self._shard.ids[WRITTEN]:
                local = decode_hits(engine.search.pages(CALLER, request), search.with_vectors)
        central, outage = _ask(lambda: self._search_centre(search, covered))
        return Found(merged(search, local, central or Hits()), outage)

    def _search_centre(self, search: Search, covered: set[str]) -> Hits:
        """Looks deeper for as long as covered memories crowd out the others."""
        depth = max(search.limit, min(search.limit + min(len(covered), search.limit), limits.HITS))
        while True:
            deeper = replace(search, limit=depth)
            options = {field.name: getattr(deeper, field.name) for field in fields(deeper)}
            hits = self._centre.search(**options)
            exhausted = len(hits) < depth or depth == limits.HITS
            hits[:] = [hit for hit in hits if hit.memory.id not in covered]
            if exhausted or len(hits) >= search.limit:
                return hits
            depth = min(depth * 4, limits.HITS)

    def _covered(self) -> set[str]:
        return self._shard.ids[WRITTEN] | self._shard.ids[DELETED]


def _ask(read: Callable[[], T]) -> tuple[T | None, MemorydError | None]:
    try:
        return read(), None
    except OUTAGES as error:
        return None, error
    except NotFoundError:
        # The first flush will create the space.
        return None, None
