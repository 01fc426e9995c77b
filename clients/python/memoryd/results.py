"""What calls return, besides memories and hits."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Self

from memoryd.memories import Memory
from memoryd.v1 import admin_service_pb2, error_pb2


@dataclass(slots=True)
class Rejection:
    """One item that failed while the others went on. `index` is its position in the input."""

    index: int
    reason: str
    message: str

    @classmethod
    def decode(cls, message: error_pb2.Rejection, index: int) -> Self:
        # A newer server may give a reason that this client has no name for.
        known = error_pb2.ErrorReason.DESCRIPTOR.values_by_number.get(message.reason)
        reason = known.name.removeprefix("ERROR_REASON_") if known else ""
        return cls(index, reason, message.message)


@dataclass(slots=True)
class Acknowledgement:
    """A durable batch. `ids` has one entry for each input from `start` on, empty if rejected."""

    start: int
    ids: list[str]
    revision: int
    rejections: list[Rejection]
    # The inputs' positions that were not stored, and have the id of the memory that they repeat.
    duplicates: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Upserted:
    """A whole upsert. `count` leaves out the rejected memories and the duplicates."""

    count: int
    revision: int
    rejections: list[Rejection]
    duplicate_count: int = 0


@dataclass(slots=True)
class Committed:
    """A commit. `ids` has one entry for each mutation."""

    ids: list[str]
    revision: int
    # The positions of the puts that were not stored, and have the id of the memory they repeat.
    duplicates: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Page:
    """Part of a listing. The last page has an empty token."""

    memories: list[Memory]
    next_page_token: str


@dataclass(slots=True)
class Summary:
    """How many memories match, and the range of their creation times."""

    count: int
    oldest_time: datetime | None
    newest_time: datetime | None


@dataclass(slots=True)
class Space:
    """A collection of memories. It has no embedder when `vector_model` is empty."""

    name: str
    vector_size: int
    vector_model: str
    memory_count: int

    @classmethod
    def decode(cls, message: admin_service_pb2.Space) -> Self:
        return cls(message.name, message.vector_size, message.vector_model, message.memory_count)


@dataclass(slots=True)
class Snapshot:
    """A snapshot that was saved or restored."""

    memory_count: int
    revision: int
    total_bytes: int
    # Of a saved one: starts a watch of any of the tenant's spaces just after it.
    watch_token: str = ""


@dataclass(slots=True)
class Verification:
    """How a space's index differed from the store, before any repair."""

    memory_count: int
    missing_count: int
    stray_count: int
    outdated_count: int
    repaired: bool

    @property
    def sound(self) -> bool:
        """Whether the index now agrees with the store."""
        return self.repaired or not (self.missing_count or self.stray_count or self.outdated_count)

    @classmethod
    def decode(cls, message: admin_service_pb2.VerifyIndexResponse) -> Self:
        return cls(*(getattr(message, each.name) for each in fields(cls)))
