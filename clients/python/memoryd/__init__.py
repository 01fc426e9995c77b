"""The client of memoryd, a memory server for AI agents. The raw stubs are in `memoryd.v1`."""

from memoryd.blocking import Client
from memoryd.client import DEFAULT_ADDRESS, AsyncClient
from memoryd.errors import (
    AlreadyExistsError,
    ConflictError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    MemorydError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from memoryd.filters import Field, Filter, all_of, any_of, in_scope, none_of
from memoryd.memories import Memory
from memoryd.mutations import Delete, Patch, Put
from memoryd.results import (
    Acknowledgement,
    Committed,
    Page,
    Rejection,
    Snapshot,
    Space,
    Summary,
    Upserted,
)
from memoryd.searches import Hit, Hits, Search

__all__ = [
    "DEFAULT_ADDRESS",
    "Acknowledgement",
    "AlreadyExistsError",
    "AsyncClient",
    "Client",
    "Committed",
    "ConflictError",
    "DataLossError",
    "DeadlineExceededError",
    "Delete",
    "FailedPreconditionError",
    "Field",
    "Filter",
    "Hit",
    "Hits",
    "InvalidArgumentError",
    "Memory",
    "MemorydError",
    "NotFoundError",
    "Page",
    "Patch",
    "PermissionDeniedError",
    "Put",
    "Rejection",
    "ResourceExhaustedError",
    "Search",
    "Snapshot",
    "Space",
    "Summary",
    "UnauthenticatedError",
    "UnavailableError",
    "Upserted",
    "all_of",
    "any_of",
    "in_scope",
    "none_of",
]
