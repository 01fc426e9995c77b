"""Searches and their hits, and their conversion to and from the wire."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypedDict

from memoryd.errors import build, invalid
from memoryd.filters import FilterLike, encode_filter
from memoryd.memories import Memory, decode_memory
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
    """A query, a vector or both. With no `mode`, it uses all that they and the space allow."""

    query: str = ""
    _: KW_ONLY
    vector: Vector | None = None
    filter: FilterLike | None = None
    limit: int = 10
    mode: Mode | None = None
    min_similarity: float | None = None
    with_vectors: bool = False


class SearchOptions(TypedDict, total=False):
    """The keywords of `search`, which are those of `Search`."""

    vector: Vector | None
    filter: FilterLike | None
    limit: int
    mode: Mode | None
    min_similarity: float | None
    with_vectors: bool


@dataclass(slots=True)
class Hit:
    """A match. `similarity` is the cosine, where the query and the memory both have a vector."""

    memory: Memory
    score: float
    similarity: float | None


class Hits(list[Hit]):
    """A search's hits, best first, and the mode that found them."""

    mode: Mode | None = None


def encode_search(search: Search, space: str) -> pb.SearchRequest:
    if search.mode not in _MODES:
        raise invalid("mode", f"must be vector, keyword or hybrid, not {search.mode!r:.60}")
    if search.limit == 0:
        # The wire cannot tell 0 from unset, which means 10.
        raise invalid("limit", "must be at least 1")
    request = build(
        pb.SearchRequest,
        space=space,
        query=search.query,
        filter=encode_filter(search.filter),
        limit=search.limit,
        mode=_MODES[search.mode],
        min_similarity=search.min_similarity,
        with_vectors=search.with_vectors,
    )
    if search.vector is not None:
        encode_vector("vector", search.vector, request, pb.SearchRequest.VECTOR_FIELD_NUMBER)
    return request


def decode_hits(pages: Iterable[pb.SearchResponse], with_vectors: bool) -> Hits:
    hits = Hits()
    for page in pages:
        hits.mode = _MODE_NAMES.get(page.mode)
        hits += [
            Hit(
                decode_memory(hit.memory, with_vectors),
                hit.score,
                hit.similarity if hit.HasField("similarity") else None,
            )
            for hit in page.hits
        ]
    return hits
