"""The client of memoryd, a memory server for AI agents. The raw stubs are in `memoryd.v1`."""

from memoryd.artifacts import Artifact
from memoryd.blocking import Client, Watch
from memoryd.client import DEFAULT_ADDRESS, AsyncClient
from memoryd.edges import Edge
from memoryd.errors import (
    AlreadyExistsError,
    ConflictError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    MemorydError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from memoryd.feedback import Credited, Feedback
from memoryd.filters import Field, Filter, all_of, any_of, in_scope, none_of
from memoryd.graph import Node, Walk
from memoryd.memories import Memory
from memoryd.modes import EmbeddedClient, embedded, local_first
from memoryd.mutations import Delete, Forget, Link, Patch, Put, Recover, Revert, Supersede, Unlink
from memoryd.operating import Erased, Status, Tenant
from memoryd.results import (
    Acknowledgement,
    Committed,
    Page,
    Rejection,
    Summary,
    Upserted,
)
from memoryd.searches import Hit, Hits, Passage, Search
from memoryd.snapshots import Snapshot
from memoryd.spaces import Space, Verification
from memoryd.upkeep import Merge, Policy, Upkeep
from memoryd.usage import Usage
from memoryd.watches import AsyncWatch, Change, Event

__all__ = [
    "DEFAULT_ADDRESS",
    "Acknowledgement",
    "AlreadyExistsError",
    "Artifact",
    "AsyncClient",
    "AsyncWatch",
    "Change",
    "Client",
    "Committed",
    "ConflictError",
    "Credited",
    "DataLossError",
    "DeadlineExceededError",
    "Delete",
    "Edge",
    "EmbeddedClient",
    "Erased",
    "Event",
    "FailedPreconditionError",
    "Feedback",
    "Field",
    "Filter",
    "Forget",
    "Hit",
    "Hits",
    "InvalidArgumentError",
    "Link",
    "Memory",
    "MemorydError",
    "Merge",
    "Node",
    "NotFoundError",
    "OutOfRangeError",
    "Page",
    "Passage",
    "Patch",
    "PermissionDeniedError",
    "Policy",
    "Put",
    "Recover",
    "Rejection",
    "ResourceExhaustedError",
    "Revert",
    "Search",
    "Snapshot",
    "Space",
    "Status",
    "Summary",
    "Supersede",
    "Tenant",
    "UnauthenticatedError",
    "UnavailableError",
    "Unlink",
    "Upkeep",
    "Upserted",
    "Usage",
    "Verification",
    "Walk",
    "Watch",
    "all_of",
    "any_of",
    "embedded",
    "in_scope",
    "local_first",
    "none_of",
]
