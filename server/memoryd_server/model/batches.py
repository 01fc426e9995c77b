"""Cuts a run of items into batches of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from memoryd_server import limits

T = TypeVar("T")

# An item's tag and length in its parent message, with room for a hit's scores.
_FRAMING = 32


def by_bytes(
    items: Iterable[T],
    size: Callable[[T], int],
    limit: int = limits.RESPONSE_BYTES,
    most: int = sys.maxsize,
) -> Iterator[list[T]]:
    """Batches of at most `limit` bytes and `most` items each, bar an item that is larger alone."""
    batch: list[T] = []
    room = limit
    for item in items:
        needed = size(item) + _FRAMING
        if (needed > room and batch) or len(batch) == most:
            yield batch
            batch, room = [], limit
        batch.append(item)
        room -= needed
    if batch:
        yield batch


def at_least_one(batches: Iterator[list[T]]) -> Iterator[list[T]]:
    """An answer with nothing in it is still one message."""
    yield next(batches, [])
    yield from batches
