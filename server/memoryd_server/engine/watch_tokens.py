"""Positions in a space's changes."""

from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from memoryd.v1 import error_pb2
from memoryd.v1.history_service_pb2 import WatchRequest
from memoryd_server.engine import paging
from memoryd_server.engine.names import space_name
from memoryd_server.errors import Failure
from memoryd_server.model.records import Space


class Position(NamedTuple):
    revision: int
    # A digest of the name of each space that then existed, with a digest of its number.
    spaces: dict[int, int]

    @classmethod
    def of(cls, revision: int, spaces: Iterable[Space]) -> "Position":
        return cls(revision, {_digest(s.name): _digest(s.name, s.number) for s in spaces})

    def leads_to(self, name: str, space: Space | None) -> bool:
        """Whether the space that has this name now has come from the position by its log alone."""
        then = self.spaces.get(_digest(name))
        if space is None:
            return then is None
        same = then is None or then == _digest(name, space.number)
        return same and space.restored_revision <= self.revision


def _digest(*parts: object) -> int:
    return xxhash.xxh3_64_intdigest(repr(parts).encode())


def of_snapshots(tenant: str) -> paging.Tokens:
    return paging.Tokens(tenant, "snapshot")


def of_watch(tenant: str, request: WatchRequest) -> paging.Tokens:
    name = space_name(request.space)
    return paging.Tokens(tenant, "watch", name, request.filter.SerializeToString())


def read(tenant: str, request: WatchRequest) -> Position | None:
    if not request.token:
        return None
    for tokens in (of_watch(tenant, request), of_snapshots(tenant)):
        if position := tokens.open(request.token, Position):
            return position
    raise Failure(
        error_pb2.ERROR_REASON_INVALID_WATCH_TOKEN,
        "token is damaged, or is of another tenant, space or filter",
    )
