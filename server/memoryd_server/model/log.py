"""Entries of the change log. They hold ids and digests, never content."""

from typing import NamedTuple

from msgspec import Struct

EdgeChange = tuple[int, int, int, float | None]


class Move(NamedTuple):
    """A change of scope. A watcher must hear of it even if the memory has since been erased."""

    key: int
    id: str
    # The `scopes.digests` of the scope before, and after.
    left: list[int]
    entered: list[int]


class Notes(Struct, array_like=True):
    """What a watcher needs beyond an entry's keys. Most writes need none of it."""

    # Each erased memory's id, with the `scopes.digests` of its last scope.
    erased: list[tuple[str, list[int]]] = []
    # The keys that changed without a new version.
    quiet: list[int] = []
    # The two keys, `Link.digest`, and the weight, or None for an edge that was removed.
    edges: list[EdgeChange] = []
    moved: list[Move] = []


class LogEntry(NamedTuple):
    revision: int
    # The space's revision before.
    previous: int
    time: int
    keys: list[int]
    notes: Notes
