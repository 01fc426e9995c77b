"""API keys."""

from typing import Any

import msgspec

from memoryd_server.errors import Failure
from memoryd_server.model.keys import Key, Role
from memoryd_server.model.records import Position, new_stamp
from memoryd_server.stores import bodies
from memoryd_server.stores.annexes.base import insert_into
from memoryd_server.stores.cursors import Cursors
from memoryd_server.stores.schema import ApiKey


def _from(revision: Any) -> Any:
    later = ApiKey.select(ApiKey.revision, ApiKey.stamp, ApiKey.id, ApiKey.body)
    return later.where(ApiKey.revision >= revision).order_by(ApiKey.revision)


def _put(*values: Any) -> Any:
    changed = [ApiKey.revision, ApiKey.body, ApiKey.stamp]
    return insert_into(ApiKey)(*values).on_conflict(conflict_target=[ApiKey.id], preserve=changed)


def void(key_id: str) -> Key:
    """What a damaged key counts as. It must still count, as a server without keys is open."""
    return Key(key_id, b"", Role.read, frozenset(), name="damaged", revoke_time=1)


def _key(name: bytes, body: object) -> Key:
    try:
        return msgspec.msgpack.decode(bodies.unseal(body), type=Key)
    except Failure:
        return void(name.decode(errors="replace"))


class Keys:
    def __init__(self, cursors: Cursors) -> None:
        self._sql = cursors

    def changed_from(self, revision: int) -> list[tuple[Position, Key]]:
        rows = self._sql.run(_from, revision).fetchall()
        return [(Position(*position), _key(name, body)) for *position, name, body in rows]

    def put(self, key: Key, revision: int) -> None:
        body = bodies.seal(msgspec.msgpack.encode(key))
        self._sql.run(_put, key.id.encode(), revision, body, new_stamp())
