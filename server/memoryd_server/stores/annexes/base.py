"""What the annexes share."""

from collections.abc import Iterable
from functools import cache

from peewee import SQL, Model, chunked

from memoryd_server.model.records import Space
from memoryd_server.stores.cursors import Cursors
from memoryd_server.stores.statements import Statement

ZERO = SQL("0")


class Annex:
    def __init__(self, cursors: Cursors, space: Space) -> None:
        self._sql = cursors
        self._family = space.family
        self._keys = space.family_keys
        # From a memory's key to the one that it is filed under.
        self._shift = self._keys.start - space.keys.start

    def _filed(self, keys: Iterable[int]) -> list[int]:
        return [key + self._shift for key in keys]


@cache
def insert_into(table: type[Model]) -> Statement:
    fields = table._meta.sorted_fields
    return lambda *values: table.insert_many(list(chunked(values, len(fields))), fields).returning()
