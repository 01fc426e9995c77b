"""Turns what a search found into its responses, holding few memories at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.passages import CHARACTERS, Span
from memoryd_server.analysis.question import Question
from memoryd_server.engine import matches, passages
from memoryd_server.errors import check_count
from memoryd_server.model import threads, vectors
from memoryd_server.model.records import Record, Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.store import Reader

# How far along a thread to look for neighbours that pass the filter.
_FURTHEST = 1000
_HIT_BYTES = limits.RESPONSE_BYTES - limits.KIB
# A hit's tag and length in its response.
_FRAMING = 8


class Found(Struct):
    key: int
    score: float
    # NaN where there is none.
    similarity: float
    relevance: float
    # The passage with most of the query's words, and its share of them.
    passage: int = 0
    coverage: float = 0
    shares: dict[str, float] | None = None


class Neighbours:
    """The thread mates of one search's hits."""

    def __init__(self, reader: Reader, space: Space, selector: Selector, count: int) -> None:
        self._reader, self._space, self._selector, self._count = reader, space, selector, count
        self._size = 0

    def of(self, record: Record) -> Iterator[tuple[bool, Record]]:
        """Nearest first, each with whether it comes before."""
        spot, reach, count = threads.spot(record), self._count, self._count
        while True:
            keys = [key for _, key in self._reader.around(self._space, [spot], reach)]
            passing = matches.passing(self._reader, self._space, self._selector, keys)
            mates = sorted((threads.spot(each), each.memory.ByteSize()) for each in passing)
            earlier = sum(mate < spot for mate, _ in mates)
            before, after = mates[:earlier][::-1][:count], mates[earlier:][:count]
            full = len(before) == len(after) == count
            if full or len(mates) == len(keys) or len(keys) < reach or reach == _FURTHEST:
                break
            reach = min(8 * reach, _FURTHEST)
        self._size += sum(max(limits.KIB, size) for _, size in (*before, *after))
        check_count(
            "neighbours, of all hits together,", self._size, limits.NEIGHBOUR_BYTES, "bytes"
        )
        nearest = [mate[0] for pair in zip_longest(before, after) for mate in pair if mate]
        records = matches.in_order(self._reader, self._space, [key for *_, key in nearest])
        return zip((mate < spot for mate in nearest), records, strict=True)


class Answer(Struct):
    request: pb.SearchRequest
    mode: pb.SearchMode.ValueType
    question: Question | None
    queries: Floats
    found: Sequence[Found]
    records: Callable[[Sequence[int]], Iterable[Record]]
    neighbours: Neighbours

    def pages(self) -> Iterator[pb.SearchResponse]:
        request = self.request
        room = request.max_characters or 2**63
        if request.max_characters and request.neighbours:
            room -= sum(used for *_, used in self._fitting())
        response, size = pb.SearchResponse(mode=self.mode), 0
        for hit, record, (start, end), used in self._fitting():
            memory = record.memory
            if not request.with_vectors:
                vectors.strip(memory)
            text = memory.content
            message = response.hits.add(
                memory=memory,
                score=hit.score,
                similarity=hit.similarity if hit.similarity == hit.similarity else None,
                shares=hit.shares,
                relevance=hit.relevance,
                passage={"text": text[start:end], "start": start, "end": end},
            )
            if used < len(text):
                message.content_omitted, message.memory.content = True, ""
            if request.neighbours and memory.thread:
                room = self._attach(record, message, room)
            size += message.ByteSize() + _FRAMING
            if size > limits.RESPONSE_BYTES and len(response.hits) > 1:
                full, response = response, pb.SearchResponse(mode=self.mode, hits=[message])
                size = message.ByteSize() + _FRAMING
                del full.hits[-1]
                yield full
        yield response

    def _fitting(self) -> Iterator[tuple[Found, Record, Span, int]]:
        """Each hit that there is room for, with its passage and the characters that it takes."""
        room = self.request.max_characters or 2**63
        records = self.records([hit.key for hit in self.found])
        for hit, record in zip(self.found, records, strict=True):
            text = record.memory.content
            used = len(text)
            span: Span | None = 0, used
            if used > CHARACTERS:
                span = passages.matched(record, hit.passage, hit.coverage, self.queries)
                if used > room and (span := passages.within(text, span, self.question, room)):
                    used = span[1] - span[0]
            if span and used <= room:
                room -= used
                yield hit, record, span, used

    def _attach(self, record: Record, message: pb.Hit, room: int) -> int:
        """Adds neighbours for as long as they fit. Returns the characters left."""
        size = message.ByteSize()
        for is_before, mate in self.neighbours.of(record):
            memory = mate.memory
            if not self.request.with_vectors:
                vectors.strip(memory)
            size += memory.ByteSize() + _FRAMING
            if len(memory.content) > room or size > _HIT_BYTES:
                break
            room -= len(memory.content)
            if is_before:
                message.before.insert(0, memory)
            else:
                message.after.append(memory)
        return room
