"""What a store keeps beside a space's memories. Each part belongs to one transaction.

`Writer.change` erases all that belongs to a memory along with it. The parts are filed under
`Space.family`, so they stay when a reembed gives the space a new number.
"""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Protocol

from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotFeedback
from memoryd_server.model.edges import Link
from memoryd_server.model.keys import Key
from memoryd_server.model.records import Position, Record


class Versions(Protocol):
    """The versions of each memory before its current one."""

    def add(self, records: Sequence[Record], replaced: int, rewritten: Container[int] = ()) -> None:
        """`rewritten` has the keys whose next version has other content, and so shares little."""

    def newest(self, key: int, below: int) -> Iterator[Memory]:
        """From the version before `below` backwards."""

    def as_of(self, key: int, revision: int | None, time: int | None) -> Memory | None:
        """The last with a revision from 1 to this one, or else an update_time up to this one."""

    def first(self, key: int) -> Memory | None: ...

    def trim(self, before: int) -> int:
        """Erases some of those that were replaced before a time, and says how many."""

    def all(self) -> Iterator[Record]:
        """In order of key and version."""


class Opinions(Protocol):
    """Feedback, numbered from 1 for each memory."""

    def add(self, key: int, feedback: SnapshotFeedback) -> None: ...

    def newest(self, key: int, below: int) -> Iterator[tuple[int, SnapshotFeedback]]: ...

    def all(self) -> Iterator[SnapshotFeedback]:
        """In order of key and number."""


class Links(Protocol):
    def add(self, links: Sequence[Link]) -> None:
        """They are distinct. One that exists takes the new weight."""

    def remove(self, link: Link) -> bool:
        """Says whether it existed."""

    def ever_between(self, from_key: int, to_key: int) -> list[Link]:
        """With those that were removed, which keep their names while both memories last."""

    def leaving(self, keys: Sequence[int]) -> Iterator[Link]: ...

    def entering(self, keys: Sequence[int]) -> Iterator[Link]: ...

    def all(self) -> Iterator[Link]: ...


class Stored(NamedTuple):
    number: int
    artifact: Artifact


class Artifacts(Protocol):
    """An artifact is loose, and has no key, while it is filled and once it waits to be erased."""

    def begin(self, keep_until: int) -> int:
        """The number of a new loose artifact."""

    def hold(self, number: int, keep_until: int) -> bool:
        """Extends a loose artifact's life, or with 0 ends it. False if that has ended."""

    def add_chunk(self, number: int, position: int, data: bytes) -> None: ...

    def publish(self, number: int, artifact: Artifact, memory_key: int | None) -> None:
        """Its key must be free."""

    def loosen(self, key: str) -> bool:
        """Says whether the key was in use."""

    def erase_some_loose(self, now: int) -> bool:
        """Erases part of those whose life has ended, and says whether all are gone."""

    def get(self, key: str) -> Stored | None: ...

    def chunk(self, number: int, position: int) -> bytes | None: ...

    def listed(self, start: str, memory_key: int | None = None) -> Iterator[Stored]:
        """In order of key from `start` on; only one memory's, if given."""


class Keys(Protocol):
    """The API keys of all tenants. They are read and written as the tenant `NO_TENANT`."""

    def changed_from(self, revision: int) -> list[tuple[Position, Key]]:
        """Those whose last change was at this revision or later, each after it, in its order.

        A damaged one comes as revoked, and without a digest.
        """

    def put(self, key: Key, revision: int) -> None:
        """Replaces the one with its id, under a new stamp."""
