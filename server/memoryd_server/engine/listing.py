"""List: pages of memories, newest first."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.engine import matches, paging
from memoryd_server.engine.follower import Follower, changed_since, current
from memoryd_server.engine.names import find_space
from memoryd_server.engine.reads import shown
from memoryd_server.model import times
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Place, Reader, Store

_SPARE_CANDIDATES = 100
_READ_AT_ONCE = 64


class Listing:
    def __init__(self, store: Store, follower: Follower) -> None:
        self._store = store
        self._follower = follower

    def page(self, tenant: str, request: pb.ListRequest) -> pb.ListResponse:
        size = paging.page_size(request.page_size, limits.PAGE_MEMORIES)
        selector = Selector(request.filter, time.time_ns())
        with self._store.read(tenant) as reader:
            space = find_space(reader, request.space)
        tokens = paging.Tokens(tenant, space and space.number, request.filter.SerializeToString())
        after = tokens.read(request.page_token, Place)
        if space is None:
            return pb.ListResponse()

        def answer(records: Iterator[Record]) -> pb.ListResponse:
            found = islice(matches.checked(selector, records), size + 1)
            batches = by_bytes(shown(found, request.with_vectors), Memory.ByteSize)
            page = next(batches, [])
            response = pb.ListResponse(memories=page[:size])
            if len(page) > size or next(batches, None):
                last = response.memories[-1]
                response.next_page_token = tokens.write(Place(times.created(last), last.id))
            return response

        if selector.exact == EVERYTHING:
            with self._store.read(tenant) as reader:
                return answer(reader.newest(current(reader, space), after))
        depth = size + _SPARE_CANDIDATES
        while True:
            with self._follower.select(space, selector.wide) as (selection, position):
                keys, created = selection.newest(depth, after.created if after else None)
            edge = int(created.min()) if len(keys) == depth else None
            with self._store.read(tenant) as reader:
                latest, changed = changed_since(reader, space, position)
                candidates = sorted({*keys.tolist(), *changed})
                response = answer(_down_to(edge, reader, latest, candidates, after))
            if edge is None or response.next_page_token:
                return response
            depth *= 4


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
    newer = chain.from_iterable(
        _in_order(reader, space, [key for _, _, key in order[i : i + _READ_AT_ONCE]])
        for i in range(0, len(order), _READ_AT_ONCE)
    )
    if edge is None:
        return newer
    rest = reader.newest(space, after if after and after.created == edge else Place(edge, ""))
    return chain(newer, takewhile(lambda record: times.created(record.memory) == edge, rest))


def _in_order(reader: Reader, space: Space, keys: Sequence[int]) -> list[Record]:
    found = {record.key: record for record in reader.by_keys(space, keys)}
    return [found[key] for key in keys]
