"""Joins the hits of the shard with those of the centre."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from memoryd.searches import Hit, Hits, Search


def merged(search: Search, local: Hits, central: Hits) -> list[Hit]:
    """Each side keeps its order. Scores are kept only where they compare."""
    if not (local and central):
        return (local or central)[: search.limit]
    models = {hit.memory.vector_model for hit in (*local, *central) if hit.similarity is not None}
    one_model = search.vector is not None or len(models) == 1
    # A keyword search that brings a vector reports cosines too, but did not rank by them.
    by_cosine = one_model and "keyword" not in (local.mode, central.mode)
    hits = list(islice(_woven(local, central, by_cosine), search.limit))
    if by_cosine and local.mode == central.mode == "vector":
        return hits
    return [replace(hit, score=1 / rank) for rank, hit in enumerate(hits, 1)]


def _woven(local: Sequence[Hit], central: Sequence[Hit], by_cosine: bool) -> Iterator[Hit]:
    """Of the two sides' next hits, the nearer comes first. Without cosines they take turns."""
    due, other = deque(local), deque(central)
    while due and other:
        first, second = due[0].similarity, other[0].similarity
        if by_cosine and first is not None and second is not None and second > first:
            due, other = other, due
        yield due.popleft()
        due, other = other, due
    yield from due or other
