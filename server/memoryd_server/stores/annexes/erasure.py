"""Erases all that belongs to some memories, or to a space."""

from collections.abc import Sequence
from functools import cache

from memoryd_server.stores.annexes.artifacts import Artifacts, loosen_all, loosen_attached
from memoryd_server.stores.schema import Edge, Opinion, Version
from memoryd_server.stores.statements import Statement

_OWNERS = (Version.key, Opinion.key, Edge.source, Edge.target)


@cache
def _erase_by(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda *keys: field.model.delete().where(field.in_(keys))


@cache
def _first_owners(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda start, end, limit: (
        field.model.select(field).where(field >= start, field < end).order_by(field).limit(limit)
    )


class Eraser(Artifacts):
    def erase_for(self, keys: Sequence[int]) -> None:
        filed = self._filed(keys)
        for statement in (*map(_erase_by, range(len(_OWNERS))), loosen_attached):
            self._sql.run_among(statement, [], filed)

    def erase_some(self, limit: int) -> bool:
        """Of all that the space has. Says whether nothing is left."""
        for position in range(len(_OWNERS)):
            owners = self._sql.run(
                _first_owners(position), self._keys.start, self._keys.stop, limit
            )
            if keys := sorted({key for (key,) in owners.fetchall()}):
                self._sql.run_among(_erase_by(position), [], keys)
                return False
        if self.erase_some_loose(0):
            return not self._sql.run(loosen_all, self._family).rowcount
        return False
