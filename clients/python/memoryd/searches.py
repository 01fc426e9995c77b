"""Searches and their hits, and their conversion to and from the wire."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypedDict

from memoryd.arguments import build
from memoryd.errors import invalid
from memoryd.filters import FilterLike, encode_filter
from memoryd.memories import OMITTED, Memory, decode_memory
from memoryd.times import encode_duration, encode_time, zone_of
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.vectors import Vector, encode_vector

Mode = Literal["vector", "keyword", "hybrid"]

_MODES: dict[Mode | None, pb.SearchMode.ValueType] = {
    None: pb.SEARCH_MODE_UNSPECIFIED,
    "vector": pb.SEARCH_MODE_VECTOR,
    "keyword": pb.SEARCH_MODE_KEYWORD,
    "hybrid": pb.SEARCH_MODE_HYBRID,
}
_MODE_NAMES = {number: name for name, number in _MODES.items()}


@dataclass(slots=True)
class Search:
    """A query, a vector or both. With no `mode`, it uses all that they and the space allow.

    SearchRequest in memory_service.proto describes each field.
    """

    query: str = ""
    _: KW_ONLY
    vector: Vector | None = None
    filter: FilterLike | None = None
    limit: int = 10
    mode: Mode | None = None
    min_similarity: float | None = None
    with_vectors: bool = False
    time: datetime | str | None = None
    recency_weight: float = 0
    recency_half_life: timedelta | str | None = None
    importance_weight: float = 0
    diversity: float = 0
    max_characters: int | None = None
    neighbours: int = 0
    explain: bool = False
    include_hidden: bool = False
    min_relevance: float = 0
    # That of `time`, unless given.
    time_zone: str | None = None
    speaker: str = ""


class SearchOptions(TypedDict, total=False):
    """The keywords of `search`, which are those of `Search`."""

    vector: Vector | None
    filter: FilterLike | None
    limit: int
    mode: Mode | None
    min_similarity: float | None
    with_vectors: bool
    time: datetime | str | None
    recency_weight: float
    recency_half_life: timedelta | str | None
    importance_weight: float
    diversity: float
    max_characters: int | None
    neighbours: int
    explain: bool
    include_hidden: bool
    min_relevance: float
    time_zone: str | None
    speaker: str


class Passage(NamedTuple):
    """The part of a memory that matched: `content[start:end]`."""

    text: str
    start: int
    end: int


_NO_PASSAGE = Passage("", 0, 0)


@dataclass(slots=True)
class Hit:
    """A match. `similarity` is the cosine, where the query and the memory both have a vector."""

    memory: Memory
    score: float
    similarity: float | None
    # With `explain`: what each signal added to the score.
    shares: dict[str, float] | None = None
    # With `neighbours`: its thread mates, in the thread's order.
    before: Sequence[Memory] = ()
    after: Sequence[Memory] = ()
    passage: Passage = _NO_PASSAGE
    # From 0 to 1: how likely it is to bear on the query. It compares across searches.
    relevance: float = 0
    # With `max_characters`: only the passage had room, and the memory has no content.
    content_omitted: bool = False


class Hits(list[Hit]):
    """A search's hits, best first, and the mode that found them."""

    mode: Mode | None = None


def encode_search(search: Search, space: str) -> pb.SearchRequest:
    if search.mode not in _MODES:
        raise invalid("mode", f"must be vector, keyword or hybrid, not {search.mode!r:.60}")
    if search.limit == 0 or search.max_characters == 0:
        # The wire cannot tell 0 from unset, which means 10 hits, or no cap.
        raise invalid("max_characters" if search.limit else "limit", "must be at least 1")
    request = build(
        pb.SearchRequest,
        space=space,
        query=search.query,
        filter=encode_filter(search.filter),
        limit=search.limit,
        mode=_MODES[search.mode],
        min_similarity=search.min_similarity,
        with_vectors=search.with_vectors,
        recency_weight=search.recency_weight,
        recency_half_life=encode_duration("recency_half_life", search.recency_half_life),
        importance_weight=search.importance_weight,
        diversity=search.diversity,
        max_characters=search.max_characters,
        neighbours=search.neighbours,
        explain=search.explain,
        include_hidden=search.include_hidden or None,
        min_relevance=search.min_relevance or None,
        time_zone=search.time_zone,
        speaker=search.speaker or None,
    )
    if search.time is not None:
        encode_time("time", search.time, request.time)
        request.time_zone = request.time_zone or zone_of(search.time)
    if search.vector is not None:
        encode_vector("vector", search.vector, request, pb.SearchRequest.VECTOR_FIELD_NUMBER)
    return request


def decode_hits(pages: Iterable[pb.SearchResponse], with_vectors: bool) -> Hits:
    hits = Hits()
    for page in pages:
        hits.mode = _MODE_NAMES.get(page.mode)
        hits += [_decode_hit(hit, with_vectors) for hit in page.hits]
    return hits


def _decode_hit(message: pb.Hit, with_vectors: bool) -> Hit:
    similarity = message.similarity if message.HasField("similarity") else None
    hit = Hit(decode_memory(message.memory, with_vectors), message.score, similarity)
    passage = message.passage
    hit.passage, hit.relevance = (
        Passage(passage.text, passage.start, passage.end),
        message.relevance,
    )
    if message.content_omitted:
        hit.content_omitted, hit.memory.content = True, OMITTED
    if message.shares:
        hit.shares = dict(message.shares)
    if message.before or message.after:
        hit.before = [decode_memory(each, with_vectors) for each in message.before]
        hit.after = [decode_memory(each, with_vectors) for each in message.after]
    return hit
