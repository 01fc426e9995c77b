"""Reads who is calling, and holds the call to its key for as long as it lasts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server.engine.keys import Grant, Keyring
from memoryd_server.errors import Failure, invalid, not_allowed, over_limit, quoted
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.interceptors.rules import Extent, Rule
from memoryd_server.model import keys
from memoryd_server.model.callers import Caller, Stopped
from memoryd_server.model.keys import Key
from memoryd_server.ports.store import NO_TENANT

_KEY, _TENANT, _USER, _CORRELATION = "authorization", "x-tenant-id", "x-user-id", "x-correlation-id"
_SINGLE = (_KEY, _TENANT, _USER)
_LONGEST = 256


class Access:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        rule = call.method.rule
        if rule is None:
            raise not_allowed(f"no rule allows {call.method.name}")
        if rule.role is not None:
            self._admit(call, rule)
        return proceed(call)

    def _admit(self, call: Call, rule: Rule) -> None:
        headers = _headers(call)
        scheme, _, token = headers.get(_KEY, "").partition(" ")
        digest = keys.digest(token.strip()) if scheme.lower() == "bearer" else b""
        grant = self._keyring.find(digest)
        if grant is None:
            raise _invalid_key(bool(digest))
        key = call.key = grant.key
        if key.id:
            call.notes["key"] = key.id
        tenant = NO_TENANT
        if rule.extent in (Extent.SCOPES, Extent.WHOLE_TENANT):
            tenant = call.notes["tenant"] = _tenant(key, headers.get(_TENANT))
        _check(rule, key, call.method.name, tenant)
        user = headers.get(_USER, "")
        # History records the name, so a shortened one could be taken for someone else's.
        if len(user) > _LONGEST:
            raise over_limit(_USER, _LONGEST, "characters")
        if user:
            call.notes["user"] = user
        call.caller = Caller(tenant, user, grant.reach, call.check)
        confirm = partial(_confirm, self._keyring.find, digest, tenant)
        call.on_request.append(confirm)
        call.on_response.append(confirm)
        call.on_check.append(partial(_confirm, self._keyring.known, digest, tenant))


def _headers(call: Call) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in call.context.invocation_metadata():
        if name in _SINGLE and headers.setdefault(name, str(value)) != value:
            raise invalid(name, "is given twice, with different values")
        if name == _CORRELATION:
            call.correlation = call.notes["correlation"] = str(value)[:_LONGEST]
    return headers


def _tenant(key: Key, header: str | None) -> str:
    # An empty header is a mistake, which must not land in the default tenant.
    if header is not None:
        keys.check_tenant(_TENANT, header)
        return header
    if not key.id:
        return keys.DEFAULT_TENANT
    if key.tenants is None or len(key.tenants) > 1:
        raise invalid(_TENANT, "is required, since the key is for several tenants")
    return min(key.tenants)


def _check(rule: Rule, key: Key, method: str, tenant: str) -> None:
    if tenant != NO_TENANT and not key.opens(tenant):
        raise not_allowed(f"the key is not for the tenant {quoted(tenant)}")
    if rule.role and key.role < rule.role:
        raise not_allowed(
            f"{method} takes the role {rule.role.name}, and the key has {key.role.name}"
        )
    if key.scopes and rule.extent != Extent.SCOPES:
        raise not_allowed(f"{method} reaches beyond scopes, so it takes a key with no scope limit")
    if key.tenants is not None and rule.extent == Extent.ALL_TENANTS:
        raise not_allowed(f"{method} takes a key for all tenants")


def _confirm(find: Callable[[bytes], Grant | None], digest: bytes, tenant: str, *_: bytes) -> None:
    """A key can be revoked, or lose a tenant. Nothing else about it changes."""
    grant = find(digest)
    if grant is None or not (tenant == NO_TENANT or grant.key.opens(tenant)):
        raise Stopped(_invalid_key(bool(digest)))


def _invalid_key(given: bool) -> Failure:
    return Failure(
        error_pb2.ERROR_REASON_INVALID_KEY,
        "the API key is unknown or revoked"
        if given
        else "the server needs an API key. Send it in the header `authorization: Bearer KEY`.",
    )
