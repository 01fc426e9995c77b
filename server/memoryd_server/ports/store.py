"""The Store port. A store is the truth: memories, their change log and receipts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeVar

from memoryd.v1.memory_service_pb2 import ListOrder
from memoryd_server.model.log import LogEntry, Notes
from memoryd_server.model.records import Label, Position, Record, Shape, Space
from memoryd_server.model.threads import Spot
from memoryd_server.ports.annexes import Artifacts, Keys, Links, Opinions, Versions

T = TypeVar("T")

# Stands for the store as a whole. No tenant has this name.
NO_TENANT = ""


class Receipt(NamedTuple):
    """Proof that a request was applied. The response holds ids and counts, never content."""

    digest: bytes
    response: bytes


class Place(NamedTuple):
    """A position in the order of List: newest first, then by id."""

    # As `times.created` gives it.
    created: int
    id: str


class Totals(NamedTuple):
    """Of all tenants."""

    tenant_count: int
    space_count: int
    memory_count: int
    stored_bytes: int


class Reader(Protocol):
    """One tenant at one revision. Iterators are lazy, and end with the transaction.

    Expired memories are returned like any other. A damaged one is logged and left out, but
    `by_ids` fails on it. With `salvage`, and from `expired`, it comes as a `Record.damaged`.
    """

    @property
    def left_out(self) -> set[int]:
        """The keys of the damaged memories that it has left out so far."""

    def revision(self) -> int: ...

    def stored_bytes(self) -> int:
        """What the tenant's memories, their annexes, its log and its receipts weigh."""

    def space(self, name: str) -> Space | None: ...

    def space_by_number(self, number: int) -> Space | None:
        """With a name or without."""

    def spaces(self, after: str = "") -> Iterator[Space]:
        """Those with a name, in its order."""

    def space_count(self) -> int:
        """With a name or without."""

    def unnamed_spaces(self) -> list[Space]: ...

    def by_ids(self, space: Space, ids: Sequence[str], salvage: bool = False) -> Iterator[Record]:
        """In any order. The ids are distinct."""

    def superseded_by(self, space: Space, ids: Sequence[str]) -> Iterator[Record]:
        """The memories that one of these supersedes, in any order. The ids are distinct."""

    def by_keys(self, space: Space, keys: Sequence[int], salvage: bool = False) -> Iterator[Record]:
        """In order of key, if that is how they are given. The keys are distinct."""

    def by_arrival(
        self, space: Space, first_key: int = 0, salvage: bool = False
    ) -> Iterator[Record]: ...

    def newest(self, space: Space, after: Place | None = None) -> Iterator[Record]:
        """In the order of List."""

    def places(self, space: Space, keys: Sequence[int]) -> Iterator[tuple[int, Place]]:
        """Each stored key with its place, in any order."""

    def ranked(
        self, space: Space, order: ListOrder.ValueType, after: tuple[int, int] | None
    ) -> Iterator[Record]:
        """By falling `usage.rank` and then falling key, after such a pair."""

    def oldest(self, space: Space) -> Iterator[Record]: ...

    def around(self, space: Space, spots: Sequence[Spot], reach: int) -> list[tuple[int, int]]:
        """The keys of up to `reach` thread mates on each side of each spot, in any order.

        Each comes after its spot's position in `spots`.
        """

    def expired(self, space: Space, now: int) -> Iterator[Record]: ...

    def count(self, space: Space, scope: str = "/") -> int:
        """Of a subtree."""

    def scope_counts(self, space: Space, scope: str, after: str) -> Iterator[tuple[str, int]]:
        """The `scopes.prefix` of each scope below this one, in order, with its own count."""

    def tag_counts(self, space: Space, scope: str, after: str) -> Iterator[tuple[str, int]]:
        """The tags of a subtree, in order."""

    def descends(self, space: Space, position: Position) -> bool:
        """Whether the space is at the position, or the log that is still kept leads on from it."""

    def changed_keys(self, space: Space, since: int) -> list[int] | None:
        """Keys written or erased after a revision, in order. None if the log is too short."""

    def log_after(self, space: Space, since: int) -> Iterator[LogEntry]:
        """The entries that are still kept, in order."""

    def versions(self, space: Space) -> Versions: ...

    def opinions(self, space: Space) -> Opinions: ...

    def links(self, space: Space) -> Links: ...

    def artifacts(self, space: Space) -> Artifacts: ...

    def keys(self) -> Keys: ...

    def receipt(self, request_id: str) -> Receipt | None: ...


class Writer(Reader, Protocol):
    """A transaction. No other writer of the tenant runs beside it."""

    # What it has added to `stored_bytes`, without its log entries and receipt.
    grown: int

    def advance(self) -> int:
        """Takes the tenant's next revision."""

    def add_space(self, name: str | None, shape: Shape, keep_until: int = 0) -> Space: ...

    def save_space(self, space: Space) -> None: ...

    def change(self, space: Space, old: Sequence[Record], new: Sequence[Record]) -> None:
        """Replaces stored records. A key only in `old` is erased, and one only in `new` added."""

    def purge(self, space: Space, keys: Sequence[int], labels: Mapping[Label, int]) -> None:
        """Erases any number of stored memories, whose labels these are. Once in a transaction.

        No read finds them afterwards, but their ids are free only in a later transaction.
        """

    def recount(self, space: Space) -> None:
        """Counts scopes and tags anew, since a damaged memory may not show those that it had."""

    def log(
        self, space: Space, revision: int, keys: Sequence[int], now: int, notes: Notes | None
    ) -> None:
        """Logs a change, moves the space to its revision with a new stamp, and saves the space."""

    def keep_receipt(self, request_id: str, receipt: Receipt, now: int) -> None: ...

    def erase_receipts(self) -> None: ...

    def erase_some(self, space: Space) -> bool:
        """Erases part of a space, and says whether it is now gone."""


class Store(Protocol):
    """Called from many threads at once, none of which nests transactions.

    A fault that may pass is `Unavailable`, which says whether a write may have been applied.
    """

    @property
    def identity(self) -> str:
        """Made with the store, so that an index can tell whose it is."""

    # Whether a read never waits for another process.
    local: bool

    def read(self, tenant: str) -> AbstractContextManager[Reader]: ...

    def write(self, tenant: str, work: Callable[[Writer], T]) -> T:
        """Runs `work` once, perhaps on another thread. All of it is durable on return, or none."""

    def tenants(self, after: str, limit: int) -> list[str]:
        """Those that have a space with a name, in order."""

    def revisions(self, tenants: Sequence[str]) -> dict[str, int]: ...

    def totals(self) -> Totals: ...

    def spaces(self) -> list[Space]:
        """Of all tenants, with a name or without."""

    def spaces_with_expired(self, now: int) -> list[Space]: ...

    def spaces_changed_since(self, time: int) -> list[Space]:
        """Those with a name, whose log has an entry of this time or later."""

    def spaces_to_erase(self, now: int) -> list[Space]:
        """Those without a name, whose `keep_until` has passed."""

    def space_positions(self) -> dict[int, Position]:
        """Of all spaces with a name, by number."""

    def families_with_loose_artifacts(self, now: int) -> list[int]: ...

    def trim(self, before: int) -> None:
        """Forgets log entries and receipts that are older than a time."""

    def trim_versions(self, before: int) -> int:
        """Erases some of the versions that were replaced before a time, and says how many."""

    def compact(self) -> None:
        """Does a short stretch of the clearing out that `scrub` is too quick for."""

    def scrub(self) -> bool:
        """Clears erased data out of its files, and says whether that is done."""

    def close(self) -> None: ...
