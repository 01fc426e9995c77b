"""Positions in a space's changes."""

from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from memoryd.v1 import error_pb2
from memoryd.v1.history_service_pb2 import WatchRequest
from memoryd_server.engine import paging
from memoryd_server.engine.names import space_name
from memoryd_server.errors import Failure
from memoryd_server.model import records
from memoryd_server.model.records import Space
from memoryd_server.ports.store import Reader


class Position(NamedTuple):
    # The tenant's.
    revision: int
    # By a digest of its name, where each space that then existed stood in the store. That may be
    # past `revision`, since events are made from what was stored when they were read. A bare
    # number is from before there were stamps, and leads nowhere.
    spaces: dict[int, records.Position | int]

    @classmethod
    def of(cls, revision: int, spaces: Iterable[Space]) -> "Position":
        return cls(revision, {_digest(space.name): space.position for space in spaces})

    def leads_to(self, reader: Reader, name: str, space: Space | None) -> bool:
        """Whether the space that has this name now has come from the position by its log alone."""
        then = self.spaces.get(_digest(name))
        if space is None:
            return then is None
        if isinstance(then, int) or space.restored_revision > self.revision:
            return False
        if then and not reader.descends(space, then):
            return False
        since = then.revision if then else 0
        if since >= min(self.revision, space.revision):
            return True
        # It did not change between the two, unless the database went back and wrote them anew.
        following = next(reader.log_after(space, since), None)
        return following is not None and following.revision > self.revision


def _digest(name: str | None) -> int:
    return xxhash.xxh3_64_intdigest(repr((name,)).encode())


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
