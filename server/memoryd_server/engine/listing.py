"""List: pages of memories, in one of three orders."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.engine import damage, matches, paging
from memoryd_server.engine.follower import Follower, changed_since, current
from memoryd_server.engine.names import find_space
from memoryd_server.errors import invalid
from memoryd_server.model import times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Place, Reader, Store

_SPARE_CANDIDATES = 100
_MOST_SORTED = 2000

# With the keys of the damaged memories that were met in reading it.
_Page = tuple[pb.ListResponse, set[int]]


class Listing:
    def __init__(self, store: Store, follower: Follower) -> None:
        self._store = store
        self._follower = follower

    def page(self, caller: Caller, request: pb.ListRequest) -> pb.ListResponse:
        size = paging.page_size(request.page_size, limits.PAGE_MEMORIES)
        selector = Selector(caller, request.filter, time.time_ns())
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
            asked = request.order, request.filter.SerializeToString()
            tokens = paging.SpaceTokens(reader, space, request.page_token, *asked)
        read = self._ranked if request.order else self._newest
        response, left_out = read(space, selector, request, size, tokens)
        if space:
            if selector.exact != EVERYTHING and not response.next_page_token:
                left_out.update(damage.indexed(self._follower, space))
            found = damage.suspects(self._store, self._follower, space, selector, left_out)
            response.damaged_ids.extend(damage.shown_ids(caller, found))
        return response

    def _newest(
        self,
        space: Space | None,
        selector: Selector,
        request: pb.ListRequest,
        size: int,
        tokens: paging.SpaceTokens,
    ) -> _Page:
        after = tokens.read(request.page_token, Place)
        if space is None:
            return pb.ListResponse(), set()

        def answer(records: Iterator[Record]) -> pb.ListResponse:
            found = (record.memory for record in matches.checked(selector, records))
            page, more = paging.first_memories(found, size, request.with_vectors)
            token = tokens.write(Place(times.created(page[-1]), page[-1].id)) if more else ""
            return pb.ListResponse(memories=page, next_page_token=token)

        if selector.exact == EVERYTHING:
            with self._store.read(space.tenant) as reader:
                return answer(reader.newest(current(reader, space), after)), reader.left_out
        depth = size + _SPARE_CANDIDATES
        while True:
            with self._follower.select(space, selector.wide) as selection:
                keys, created = selection.newest(depth, after.created if after else None)
            edge = int(created.min()) if len(keys) == depth else None
            with self._store.read(space.tenant) as reader:
                latest, changed = changed_since(reader, space, space.revision)
                candidates = sorted({*keys.tolist(), *changed})
                response = answer(_down_to(edge, reader, latest, candidates, after))
            if edge is None or response.next_page_token:
                return response, reader.left_out
            depth *= 4

    def _ranked(
        self,
        space: Space | None,
        selector: Selector,
        request: pb.ListRequest,
        size: int,
        tokens: paging.SpaceTokens,
    ) -> _Page:
        """A filter that keeps few has them sorted. Any other is tested along the store's order."""
        if request.order not in pb.ListOrder.values():
            raise invalid("order", f"{request.order} is not one that this server knows")
        position = tokens.read(request.page_token, tuple[int, int])
        if space is None:
            return pb.ListResponse(), set()
        after = position and (position[0], space.keys.start + position[1] % len(space.keys))
        few = None
        if selector.exact != EVERYTHING:
            with self._follower.select(space, selector.wide) as selection:
                keys = selection.newest(_MOST_SORTED, None)[0].tolist()
            few = keys if len(keys) < _MOST_SORTED else None

        def place(record: Record) -> tuple[int, int]:
            return usage.rank(request.order, record.memory), record.key

        with self._store.read(space.tenant) as reader:
            latest, changed = changed_since(reader, space, space.revision)
            if few is None:
                records = matches.checked(selector, reader.ranked(latest, request.order, after))
            else:
                found = matches.passing(reader, latest, selector, sorted({*few, *changed}))
                places = sorted(
                    (p for p in map(place, found) if not after or p < after), reverse=True
                )
                records = matches.in_order(reader, latest, [key for _, key in places])
            shown = (Record(r.key, paging.shown(r.memory, request.with_vectors)) for r in records)
            page, more = paging.first_page(shown, size, lambda record: record.memory.ByteSize())
        response = pb.ListResponse(memories=[record.memory for record in page])
        if more:
            rank, key = place(page[-1])
            response.next_page_token = tokens.write((rank, key - space.keys.start))
        return response, reader.left_out


def _down_to(
    edge: int | None, reader: Reader, space: Space, keys: Sequence[int], after: Place | None
) -> Iterator[Record]:
    """Candidates in order. The index may have left out some of the edge's moment, but none newer.

    So that moment, which a whole import may share, is read from the store.
    """
    start = (-after.created, after.id) if after else None
    order = sorted(
        (-place.created, place.id, key)
        for key, place in reader.places(space, keys)
        if (edge is None or place.created > edge)
        and (start is None or (-place.created, place.id) > start)
    )
    newer = matches.in_order(reader, space, [key for _, _, key in order])
    if edge is None:
        return newer
    rest = reader.newest(space, after if after and after.created == edge else Place(edge, ""))
    return chain(newer, takewhile(lambda record: times.created(record.memory) == edge, rest))
