"""Scope paths."""

from collections.abc import Iterable

import xxhash

from memoryd_server import limits
from memoryd_server.errors import over_limit

ROOT = "/"

# With room for spare slashes.
_LONGEST_SPLIT = 4 * limits.NAME_BYTES


def normalise(field: str, scope: str) -> str:
    if len(scope) > _LONGEST_SPLIT:
        raise over_limit(field, limits.NAME_BYTES, "bytes")
    segments = [segment for segment in scope.split("/") if segment]
    if len(segments) > limits.SCOPE_DEPTH:
        raise over_limit(field, limits.SCOPE_DEPTH, "segments")
    path = ROOT + "/".join(segments)
    if len(path.encode()) > limits.NAME_BYTES:
        raise over_limit(field, limits.NAME_BYTES, "bytes")
    return path


def lineage(scope: str) -> list[str]:
    """The scope and each one above it, but for the root."""
    paths = []
    while len(scope) > 1:
        paths.append(scope)
        scope = scope.rpartition("/")[0]
    return paths


def digest(scope: str) -> int:
    return xxhash.xxh3_64_intdigest(scope.encode())


def digests(scope: str) -> list[int]:
    """Of the subtrees that hold the scope, but for the root."""
    return list(map(digest, lineage(scope)))


def prefix(scope: str) -> str:
    """What the prefixes of all scopes in this subtree, and of no other, start with."""
    return scope if scope == ROOT else scope + "/"


class Subtrees:
    """Some subtrees, of which none lies in another."""

    def __init__(self, scopes: Iterable[str]) -> None:
        """The scopes are normalised."""
        self.roots: list[str] = []
        for scope in sorted(scopes, key=prefix):
            if not (self.roots and prefix(scope).startswith(prefix(self.roots[-1]))):
                self.roots.append(scope)
        self.whole = self.roots == [ROOT]
        self._roots = frozenset(self.roots)

    def covers(self, scope: str) -> bool:
        return self.whole or not self._roots.isdisjoint(lineage(scope))

    def within(self, other: "Subtrees") -> "Subtrees":
        """What both cover."""
        if self.whole:
            return other
        return Subtrees([*filter(other.covers, self.roots), *filter(self.covers, other.roots)])


EVERYWHERE = Subtrees([ROOT])
