"""Scope paths."""

import xxhash

from memoryd_server import limits
from memoryd_server.errors import over_limit

ROOT = "/"


def normalise(field: str, scope: str) -> str:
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


def prefix(scope: str) -> str:
    """What the prefixes of all scopes in this subtree, and of no other, start with."""
    return scope if scope == ROOT else scope + "/"
