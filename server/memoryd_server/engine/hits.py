"""Turns what a search found into its responses."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches
from memoryd_server.errors import check_count
from memoryd_server.model import threads, vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader

# How far along a thread to look for neighbours that pass the filter.
_FURTHEST = 1000
_HIT_BYTES = limits.RESPONSE_BYTES - limits.KIB


class Found(Struct):
    record: Record
    score: float
    # NaN where there is none.
    similarity: float
    shares: dict[str, float] | None = None
    # Each nearest first.
    before: Sequence[Record] = ()
    after: Sequence[Record] = ()


def add_neighbours(
    found: Sequence[Found], reader: Reader, space: Space, selector: Selector, count: int
) -> None:
    size = 0
    for hit in found if count else ():
        spot, reach = threads.spot(hit.record), count
        while hit.record.memory.thread:
            keys = [key for _, key in reader.around(space, [spot], reach)]
            mates = sorted(matches.passing(reader, space, selector, keys), key=threads.spot)
            earlier = sum(threads.spot(mate) < spot for mate in mates)
            hit.before, hit.after = mates[:earlier][::-1][:count], mates[earlier:][:count]
            full = len(hit.before) == len(hit.after) == count
            if full or len(mates) == len(keys) or len(keys) < reach or reach == _FURTHEST:
                break
            reach = min(8 * reach, _FURTHEST)
        size += sum(max(limits.KIB, r.memory.ByteSize()) for r in (*hit.before, *hit.after))
        check_count("neighbours, of all hits together,", size, limits.NEIGHBOUR_BYTES, "bytes")


def pages(
    found: Sequence[Found], mode: pb.SearchMode.ValueType, request: pb.SearchRequest
) -> list[pb.SearchResponse]:
    response = pb.SearchResponse(mode=mode)
    room = request.max_characters or 2**63
    strip, add, kept = not request.with_vectors, response.hits.add, []
    for hit in found:
        memory = hit.record.memory
        if request.max_characters:
            if len(memory.content) > room:
                continue
            room -= len(memory.content)
        if strip:
            vectors.strip(memory)
        similarity = hit.similarity if hit.similarity == hit.similarity else None
        add(memory=memory, score=hit.score, similarity=similarity, shares=hit.shares)
        kept.append(hit)
    if request.neighbours:
        for hit, message in zip(kept, response.hits, strict=True):
            room = _attach(hit, message, room, strip)
    if response.ByteSize() <= limits.RESPONSE_BYTES:
        return [response]
    batches = by_bytes(response.hits, pb.Hit.ByteSize)
    return [pb.SearchResponse(hits=batch, mode=mode) for batch in batches]


def _attach(hit: Found, message: pb.Hit, room: int, strip: bool) -> int:
    """Adds neighbours for as long as they fit. Returns the characters left."""
    size = message.ByteSize()
    for is_before, record in _nearest_first(hit):
        memory = record.memory
        if strip:
            vectors.strip(memory)
        size += memory.ByteSize() + 8
        if len(memory.content) > room or size > _HIT_BYTES:
            break
        room -= len(memory.content)
        if is_before:
            message.before.insert(0, memory)
        else:
            message.after.append(memory)
    return room


def _nearest_first(hit: Found) -> Iterator[tuple[bool, Record]]:
    for pair in zip_longest(hit.before, hit.after):
        for is_before, record in zip((True, False), pair, strict=True):
            if record:
                yield is_before, record
