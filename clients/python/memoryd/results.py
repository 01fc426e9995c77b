"""What the calls on memories return, besides memories and hits."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from memoryd.memories import Memory
from memoryd.v1 import error_pb2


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
    # Of each id's memory, for a later `expected_revision`. 0 if there is none.
    revisions: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Page:
    """Part of a listing. The last page has an empty token."""

    memories: list[Memory]
    next_page_token: str
    # Memories that may belong in the listing, but cannot be read.
    damaged_ids: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Summary:
    """How many memories match, and the range of their creation times."""

    count: int
    oldest_time: datetime | None
    newest_time: datetime | None
