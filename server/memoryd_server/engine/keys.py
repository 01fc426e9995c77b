"""Makes and revokes API keys, and keeps a server's copy of them fresh.

A server trusts its copy for a short lease, so a call costs no read of the store. Whoever takes a
right away waits out that lease, and so returns only once no server can still grant it.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from memoryd_server.errors import invalid, quoted
from memoryd_server.logs import log
from memoryd_server.model import keys, scopes
from memoryd_server.model.keys import Key, Role
from memoryd_server.model.memories import check_name
from memoryd_server.model.records import Position
from memoryd_server.model.scopes import Subtrees
from memoryd_server.ports.store import NO_TENANT, Reader, Store, Writer

LEASE_SECONDS = 0.5


class Grant(NamedTuple):
    key: Key
    reach: Subtrees


# Whoever calls a server that has never had a key.
_OWNER = Grant(Key("", b"", Role.admin, None), scopes.EVERYWHERE)


def _stored(reader: Reader) -> list[Key]:
    return [key for _, key in reader.keys().changed_from(0)]


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[Key]:
        with self._store.read(NO_TENANT) as reader:
            return sorted(_stored(reader), key=lambda key: key.create_time)

    def create(
        self, role: Role, tenants: Collection[str] | None, subtrees: Sequence[str], name: str
    ) -> tuple[Key, str]:
        """The key, and its token."""
        for tenant in tenants or ():
            keys.check_tenant("a tenant", tenant)
        if "" in subtrees:
            raise invalid("a scope", "must not be empty")
        check_name("the name", name)
        reach = Subtrees(scopes.normalise("a scope", scope) for scope in subtrees)
        key_id, token = keys.new_token()
        key = Key(
            key_id,
            keys.digest(token),
            role,
            None if tenants is None else frozenset(tenants),
            () if reach.whole else tuple(reach.roots),
            name,
            time.time_ns(),
        )

        def add(writer: Writer) -> int:
            revision = writer.advance()
            writer.keys().put(key, revision)
            return revision

        # The first key takes all rights from those who have none.
        if self._store.write(NO_TENANT, add) == 1:
            time.sleep(LEASE_SECONDS)
        return key, token

    def revoke(self, ids: Collection[str]) -> None:
        def revoked(stored: list[Key]) -> Iterable[Key]:
            if unknown := set(ids).difference(key.id for key in stored):
                raise invalid("the id", f"{quoted(min(unknown))} is not that of a key")
            now = time.time_ns()
            return (replace(k, revoke_time=k.revoke_time or now) for k in stored if k.id in ids)

        self._narrow(revoked)

    def release(self, tenant: str) -> int:
        """Takes a tenant out of the keys that name it. Says how many that revoked."""
        revoked = []

        def released(stored: list[Key]) -> Iterable[Key]:
            for key in stored:
                if key.tenants and tenant in key.tenants:
                    key = replace(key, tenants=key.tenants - {tenant})
                    if not (key.tenants or key.revoke_time):
                        key = replace(key, revoke_time=time.time_ns())
                        revoked.append(key)
                    yield key

        self._narrow(released)
        return len(revoked)

    def _narrow(self, change: Callable[[list[Key]], Iterable[Key]]) -> None:
        def work(writer: Writer) -> bool:
            changed = list(change(_stored(writer)))
            for key in changed:
                writer.keys().put(key, writer.advance())
            return bool(changed)

        if self._store.write(NO_TENANT, work):
            time.sleep(LEASE_SECONDS)


class Keyring:
    """A server's copy. Once it has seen a key, it requires one for as long as it runs."""

    def __init__(self, store: Store) -> None:
        self.required = False
        self._store = store
        self._grants: dict[bytes, Grant] = {}
        # Of the last change that it has taken in.
        self._position: Position | None = None
        self._fresh_until = 0.0
        self._lock = threading.Lock()

    def known(self, digest: bytes) -> Grant | None:
        """As of the last refresh. It may be asked inside a transaction."""
        return self._grants.get(digest) if self.required else _OWNER

    def find(self, digest: bytes) -> Grant | None:
        if time.monotonic() > self._fresh_until or (digest and not self.known(digest)):
            self.refresh()
        return self.known(digest)

    def refresh(self) -> None:
        """The store is read outside the lock, so that an outage makes no queue."""
        with self._lock:
            started, position, grants = time.monotonic(), self._position, self._grants
        with self._store.read(NO_TENANT) as reader:
            changed = reader.keys().changed_from(position.revision if position else 0)
            if changed and changed[0][0] == position:
                del changed[0]
            elif position:
                # That key has changed again, or the database went back to before the change.
                position, grants, changed = None, {}, reader.keys().changed_from(0)
        if changed:
            position, grants = changed[-1][0], dict(grants)
        for _, key in changed:
            if not key.digest:
                log.error("key is damaged", id=key.id)
                grants = {digest: each for digest, each in grants.items() if each.key.id != key.id}
                continue
            grants[key.digest] = Grant(key, Subtrees(key.scopes or [scopes.ROOT]))
            if key.revoke_time:
                del grants[key.digest]
        with self._lock:
            # Revisions cannot say which of two readings is the later, but the clock can.
            if started + LEASE_SECONDS >= self._fresh_until:
                self._grants, self._position = grants, position
                self.required |= position is not None
                self._fresh_until = started + LEASE_SECONDS
