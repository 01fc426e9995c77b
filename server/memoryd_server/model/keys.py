"""API keys. A token is long and random, so a plain hash of it is all that needs storing."""

import hashlib
import re
import secrets
from enum import IntEnum

from msgspec import Struct

from memoryd_server.errors import invalid

DEFAULT_TENANT = "default"

_TENANT = re.compile(r"[!-~](?:[ -~]{0,254}[!-~])?")


class Role(IntEnum):
    """Each may do all that those before it may."""

    read = 1
    write = 2
    admin = 3


class Key(Struct, frozen=True):
    # Public. It is also part of the token.
    id: str
    digest: bytes
    role: Role
    # None for all.
    tenants: frozenset[str] | None
    # Empty for all.
    scopes: tuple[str, ...] = ()
    name: str = ""
    create_time: int = 0
    # A revoked key stays stored, so that revoking the last one does not open the server.
    revoke_time: int = 0

    def opens(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants


def new_token() -> tuple[str, str]:
    """A key's id, and its token."""
    key_id = secrets.token_hex(6)
    return key_id, f"memoryd_{key_id}_{secrets.token_hex(32)}"


def digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def check_tenant(field: str, tenant: str) -> None:
    if not _TENANT.fullmatch(tenant):
        raise invalid(field, "must be 1 to 256 printable ASCII characters, without outer spaces")
