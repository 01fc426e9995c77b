"""Reads who is calling."""

import re
from collections.abc import Iterator
from typing import Any

from memoryd_server.errors import invalid, over_limit
from memoryd_server.interceptors.base import Call, Proceed

DEFAULT_TENANT = "default"

_TENANT, _USER, _CORRELATION = "x-tenant-id", "x-user-id", "x-correlation-id"
_NAME = re.compile(r"[!-~](?:[ -~]{0,254}[!-~])?")
_LONGEST = 256


class Tenant:
    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        if call.ours:
            _identify(call)
        return proceed(call)


def _identify(call: Call) -> None:
    tenants, users = set(), set()
    for key, value in call.context.invocation_metadata():
        if key == _TENANT:
            tenants.add(str(value))
        elif key == _USER:
            users.add(str(value))
        elif key == _CORRELATION:
            call.correlation = call.notes["correlation"] = str(value)[:_LONGEST]
    if len(tenants) > 1:
        raise invalid(_TENANT, "names more than one tenant")
    # An empty header is a mistake, which must not land in the default tenant.
    tenant = tenants.pop() if tenants else DEFAULT_TENANT
    if not _NAME.fullmatch(tenant):
        raise invalid(_TENANT, "must be 1 to 256 printable ASCII characters, without outer spaces")
    call.tenant = call.notes["tenant"] = tenant
    if users:
        # History records the name, so a shortened one could be taken for someone else's.
        user = users.pop()
        if users:
            raise invalid(_USER, "names more than one user")
        if len(user) > _LONGEST:
            raise over_limit(_USER, _LONGEST, "characters")
        call.user = call.notes["user"] = user
