"""What the index asks of Qdrant, in plain values that each way of running it translates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from memoryd_server.errors import Unavailable
from memoryd_server.model.vectors import Floats

Payload = dict[str, Any]
# A keyword that Qdrant keeps together and builds a graph for, or an integer to match or to order.
IndexKind = Literal["partition", "lookup", "range"]

DENSE = "windows"
SPARSE = "words"
# Each partition has a graph of its own, and none spans them.
GRAPH_LINKS = 24
GRAPH_BUILD_BEAM = 200
_GRAPH_SEARCH_BEAM = 128
# Qdrant compares every vector that passes a filter while they take no more than this.
EXACT_KIB = 16_384


class Match(Struct, frozen=True):
    key: str
    # Never empty.
    values: list[int] | list[str]


class Between(Struct, frozen=True):
    """Ends are included. Qdrant takes them as floats, so they must be exact as such."""

    key: str
    low: int | None = None
    high: int | None = None


class HasId(Struct, frozen=True):
    ids: Sequence[str]


class Nested(Struct, frozen=True):
    """One and the same element of an array passes the filter."""

    key: str
    filter: "Filter"


class Filter(Struct, frozen=True):
    must: Sequence["Condition"] = ()
    # Left empty, it asks nothing.
    should: Sequence["Condition"] = ()
    must_not: Sequence["Condition"] = ()


Condition = Match | Between | HasId | Nested | Filter


class Sparse(Struct, frozen=True):
    indices: list[int]
    values: list[float]


class Descending(Struct, frozen=True):
    key: str
    start: int | None


class Point(Struct, frozen=True):
    id: str
    payload: Payload
    windows: Floats | None = None
    words: Sparse | None = None


class Search(Struct, frozen=True):
    filter: Filter
    limit: int
    order: Floats | Sparse | Descending | None = None
    # The paths in the payload to return.
    fields: Sequence[str] = ()

    @property
    def beam(self) -> int:
        return max(_GRAPH_SEARCH_BEAM, 2 * self.limit)


class Hit(NamedTuple):
    id: str
    score: float
    payload: Payload


class Missing(Unavailable):
    def __init__(self) -> None:
        super().__init__("the index's collection is gone, and is being rebuilt")


class Backend(Protocol):
    """One store's collections, each known by the size of its vectors, which may be 0.

    A write has taken effect when it returns. A call on an absent collection raises `Missing`.
    """

    def sizes(self) -> list[int]: ...

    def prepare(self, size: int, indexes: Mapping[str, IndexKind]) -> int:
        """Creates what is absent of the collection and its indexes. Returns its shard count."""

    def upsert(self, size: int, points: Sequence[Point], replacing: Filter | None) -> None:
        """A point that exists is kept, unless it passes `replacing`."""

    def amend(self, size: int, where: Filter, payload: Payload) -> None: ...

    def delete(self, size: int, where: Filter) -> None: ...

    def search(self, size: int, searches: Sequence[Search]) -> list[list[Hit]]:
        """In one round trip."""

    def scroll(self, size: int, where: Filter, fields: Sequence[str], page: int) -> Iterator[Hit]:
        """Every point that passes."""

    def count(self, size: int, filters: Sequence[Filter]) -> list[int]: ...

    def facet(self, size: int, key: str, where: Filter, limit: int, exact: bool) -> dict[Any, int]:
        """How many points have each value, for the commonest values."""

    def check(self) -> None: ...

    def close(self) -> None: ...


def tally(backend: Backend, size: int, key: str, where: Filter, *, exact: bool) -> dict[Any, int]:
    """How many points have each value, for all values."""
    limit = 4096
    while len(counts := backend.facet(size, key, where, limit, exact)) >= limit:
        limit *= 8
    return {value: count for value, count in counts.items() if count}
