"""Erases all that belongs to some memories, or to a space."""

from collections.abc import Sequence
from functools import cache

from memoryd_server.stores import weights
from memoryd_server.stores.annexes.artifacts import Artifacts, loosen_all, loosen_attached
from memoryd_server.stores.cursors import total
from memoryd_server.stores.schema import Edge, Opinion, Piece, Version
from memoryd_server.stores.statements import Statement

_OWNERS = (Version.key, Piece.key, Opinion.key, Edge.source, Edge.target)


@cache
def _erase_by(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda *keys: weights.deletion(field.model, field.in_(keys))


@cache
def _first_owners(position: int) -> Statement:
    field = _OWNERS[position]
    return lambda start, end, limit: (
        field.model.select(field).where(field >= start, field < end).order_by(field).limit(limit)
    )


class Eraser(Artifacts):
    def erase_for(self, keys: Sequence[int]) -> None:
        filed = self._filed(keys)
        for position in range(len(_OWNERS)):
            self._erase(position, filed)
        self._sql.run_among(loosen_attached, filed)

    def _erase(self, position: int, keys: Sequence[int]) -> None:
        self._sql.grow(-total(self._sql.rows_among(_erase_by(position), keys)))

    def erase_some(self, limit: int) -> bool:
        """Of all that the space has. Says whether nothing is left."""
        for position in range(len(_OWNERS)):
            owners = self._sql.run(
                _first_owners(position), self._keys.start, self._keys.stop, limit
            )
            if keys := sorted({key for (key,) in owners.fetchall()}):
                self._erase(position, keys)
                return False
        if self.erase_some_loose(0):
            return not self._sql.run(loosen_all, self._family).rowcount
        return False
