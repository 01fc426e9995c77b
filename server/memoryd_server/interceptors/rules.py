"""What each method takes to be called. One that has no rule is refused to everyone."""

from enum import Enum
from typing import NamedTuple

from memoryd_server.model.keys import Role


class Extent(Enum):
    """What the key must cover."""

    # The engine keeps the call within the key's scopes.
    SCOPES = 1
    WHOLE_TENANT = 2
    # The call names no tenant, and is about all of the key's.
    OWN_TENANTS = 3
    ALL_TENANTS = 4


class Lane(Enum):
    """Open calls are capped for each of these apart, so that none crowds out another."""

    CALLS = "calls"
    STREAMS = "streams"
    SEARCHES = "search streams"
    WATCHES = "watches"
    REFLECTIONS = "reflection streams"


class Rule(NamedTuple):
    # None needs no key.
    role: Role | None
    extent: Extent = Extent.SCOPES
    lane: Lane = Lane.CALLS


_READ, _WRITE = Rule(Role.read), Rule(Role.write)
_ADMIN = Rule(Role.admin, Extent.WHOLE_TENANT)

_OURS = {
    "MemoryService/Upsert": _WRITE._replace(lane=Lane.STREAMS),
    "MemoryService/Commit": _WRITE,
    "MemoryService/Get": _READ,
    "MemoryService/List": _READ,
    "MemoryService/Search": _READ,
    "MemoryService/SearchMany": _READ._replace(lane=Lane.SEARCHES),
    "MemoryService/Delete": _WRITE,
    "MemoryService/Purge": _WRITE,
    "MemoryService/Describe": _READ,
    "MemoryService/ListScopes": _READ,
    "MemoryService/ListTags": _READ,
    # A first write would create the space too.
    "AdminService/CreateSpace": _WRITE,
    "AdminService/ListSpaces": _READ,
    "AdminService/DropSpace": _ADMIN,
    "AdminService/VerifyIndex": _ADMIN,
    "SnapshotService/Save": Rule(Role.read, Extent.WHOLE_TENANT, Lane.STREAMS),
    "SnapshotService/Restore": _ADMIN._replace(lane=Lane.STREAMS),
    "HistoryService/ListVersions": _READ,
    "HistoryService/Watch": _READ._replace(lane=Lane.WATCHES),
    "GraphService/Link": _WRITE,
    "GraphService/Unlink": _WRITE,
    "GraphService/ListEdges": _READ,
    "GraphService/Traverse": _READ,
    "UsageService/Touch": _WRITE,
    "UsageService/AddFeedback": _WRITE,
    "UsageService/ListFeedback": _READ,
    "UpkeepService/SetPolicy": _ADMIN,
    "UpkeepService/GetPolicy": _READ,
    "UpkeepService/RunUpkeep": _ADMIN._replace(lane=Lane.STREAMS),
    "ArtifactService/Upload": _WRITE._replace(lane=Lane.STREAMS),
    "ArtifactService/Download": _READ._replace(lane=Lane.STREAMS),
    "ArtifactService/ListArtifacts": _READ,
    "ArtifactService/DeleteArtifacts": _WRITE,
    "OperatorService/ListTenants": Rule(Role.admin, Extent.OWN_TENANTS),
    "OperatorService/EraseTenant": _ADMIN,
    "OperatorService/GetStatus": Rule(Role.admin, Extent.ALL_TENANTS),
}

RULES = {
    **{f"/memoryd.v1.{name}": rule for name, rule in _OURS.items()},
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": Rule(
        None, lane=Lane.REFLECTIONS
    ),
}
