"""What each row counts towards its tenant's quota: its bytes, and some for its indexes."""

from collections.abc import Iterable
from typing import Any

from peewee import SQL, Model, fn

from memoryd_server.stores.schema import (
    Blob,
    Change,
    Chunk,
    Edge,
    Memory,
    Opinion,
    Piece,
    Receipt,
    Tally,
    Version,
)

_ROW_BYTES = 100
# An artifact's description comes and goes while its row stays, so it counts as a fixed size.
ARTIFACT_BYTES = 1000


def of(bodies: Iterable[bytes]) -> int:
    return sum(len(body) + _ROW_BYTES for body in bodies)


def of_row(*values: bytes) -> int:
    return sum(map(len, values), _ROW_BYTES)


def _lengths(*fields: Any) -> Any:
    return sum((fn.LENGTH(field) for field in fields), SQL(str(_ROW_BYTES)))


# The same in SQL.
OF_ROW: dict[type[Model], Any] = {
    Memory: _lengths(Memory.body),
    Version: _lengths(Version.body, Version.pieces),
    Piece: _lengths(Piece.data),
    Opinion: _lengths(Opinion.body),
    Chunk: _lengths(Chunk.data),
    Edge: _lengths(Edge.relation, Edge.from_id, Edge.to_id),
    Tally: _lengths(Tally.scope, Tally.tag),
    Change: _lengths(Change.keys, Change.notes),
    Receipt: _lengths(Receipt.request_id, Receipt.digest, Receipt.response),
    Blob: SQL(str(ARTIFACT_BYTES)),
}


def deletion(table: type[Model], *conditions: Any) -> Any:
    """A statement that returns the weight of each row that it erases."""
    return table.delete().where(*conditions).returning(OF_ROW[table])
