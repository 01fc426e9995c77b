"""The calls of those who run a server. They take an admin key."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from memoryd.arguments import build
from memoryd.connection import Calls
from memoryd.times import decode_time
from memoryd.v1 import operator_service_pb2 as pb

_TENANT = "x-tenant-id"


@dataclass(slots=True)
class Tenant:
    """What a tenant holds. `stored_bytes` is what counts towards its quota."""

    name: str
    space_count: int
    memory_count: int
    stored_bytes: int
    revision: int


@dataclass(slots=True)
class Erased:
    deleted_count: int
    revoked_key_count: int


@dataclass(slots=True)
class Status:
    """One server process and its store. operator_service.proto describes each field."""

    version: str
    start_time: datetime
    store: str
    index: str
    embedder: str
    keys_required: bool
    tenant_count: int
    space_count: int
    memory_count: int
    stored_bytes: int
    index_lag: int
    index_ram_bytes: int
    open_call_count: int
    call_counts: dict[str, int]
    retry_count: int
    cache_hit_count: int
    cache_miss_count: int


class OperatorCalls(Calls):
    async def tenants(self) -> AsyncGenerator[Tenant, None]:
        """Those of the key's tenants that have a space, by name."""
        async for page in self._connection.pages("ListTenants", pb.ListTenantsRequest()):
            for each in page.tenants:
                yield Tenant(**_values(Tenant, each))

    async def erase_tenant(self, name: str, *, timeout: float | None = None) -> Erased:
        """Erases all that a tenant holds, and takes it out of every key that names it."""
        headers = {**dict(self._connection.headers), _TENANT: name}
        connection = replace(self._connection, headers=tuple(headers.items()), timeout=timeout)
        request = build(pb.EraseTenantRequest, confirm_tenant=name)
        [response] = await connection.call("EraseTenant", request)
        return Erased(**_values(Erased, response))

    async def status(self) -> Status:
        """How the server is doing. It takes a key for all tenants."""
        [response] = await self._connection.call("GetStatus", pb.GetStatusRequest())
        values = _values(Status, response)
        values["start_time"] = decode_time(response.start_time)
        values["call_counts"] = dict(sorted(response.call_counts.items()))
        return Status(**values)


def _values(kind: Any, message: Any) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in fields(kind)}
