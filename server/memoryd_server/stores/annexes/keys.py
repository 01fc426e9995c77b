"""API keys."""

from typing import Any

import msgspec

from memoryd_server.model.keys import Key
from memoryd_server.stores import bodies
from memoryd_server.stores.annexes.base import insert_into
from memoryd_server.stores.cursors import Cursors
from memoryd_server.stores.schema import ApiKey


def _changed_after(revision: Any) -> Any:
    return ApiKey.select(ApiKey.body).where(ApiKey.revision > revision).order_by(ApiKey.revision)


def _put(*values: Any) -> Any:
    changed = [ApiKey.revision, ApiKey.body]
    return insert_into(ApiKey)(*values).on_conflict(conflict_target=[ApiKey.id], preserve=changed)


class Keys:
    def __init__(self, cursors: Cursors) -> None:
        self._sql = cursors

    def changed_after(self, revision: int) -> list[Key]:
        rows = self._sql.run(_changed_after, revision).fetchall()
        return [msgspec.msgpack.decode(bodies.unseal(body), type=Key) for (body,) in rows]

    def put(self, key: Key, revision: int) -> None:
        self._sql.run(_put, key.id.encode(), revision, bodies.seal(msgspec.msgpack.encode(key)))
