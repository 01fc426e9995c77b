"""Spaces and memories as a store holds them."""

import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd_server.errors import Failure, quoted
from memoryd_server.model.vectors import Floats

DEFAULT_SPACE = "default"
ARRIVAL_BITS = 36

# A scope and a tag, which memories are counted by. The empty tag counts them all.
Label = tuple[str, str]


class Position(NamedTuple):
    """A point in one history.

    A database that is restored from a backup, or fails over, gives out its revisions, keys and
    space numbers again. It never gives out a stamp again. `Reader.descends` compares histories.
    """

    revision: int
    stamp: int


def new_stamp() -> int:
    return secrets.randbits(63)


class Shape(msgspec.Struct, frozen=True):
    """Which vectors a space takes."""

    # Empty when callers bring their own.
    model: str
    # 0 until the first vector settles it.
    vector_size: int

    def agrees(self, other: "Shape") -> bool:
        return self.model == other.model and len({self.vector_size, other.vector_size} - {0}) <= 1


class Space(msgspec.Struct):
    # Never used twice in one history. A restore or a drop gives the name a new number.
    number: int
    tenant: str
    # None while a restore or a reembed fills the space, and once it waits to be erased.
    name: str | None
    model: str
    vector_size: int
    # The tenant's revision at the space's last change.
    revision: int = 0
    # The revision of the memories that a restore brought, whose rows hold none.
    restored_revision: int = 0
    # How many keys have been given out.
    arrivals: int = 0
    # A space without a name is erased once this time has passed.
    keep_until: int = 0
    # The number of the space that a reembed is filling to take this one's place, or 0.
    successor: int = 0
    # Writes wait until this time, so that a reembed can finish.
    paused_until: int = 0
    # The family, where that is not the space's own number.
    inherited: int = 0
    # The Policy message.
    policy: bytes = b""
    # 1 while the default space exists only for its policy or artifacts, and has no shape yet.
    unsettled: int = 0
    # 1 once it has had an edge.
    linked: int = 0
    # Drawn anew with each revision.
    stamp: int = 0

    @property
    def position(self) -> Position:
        return Position(self.revision, self.stamp)

    @property
    def family(self) -> int:
        """What its versions, feedback, edges and artifacts are filed under. A reembed keeps it."""
        return self.inherited or self.number

    @property
    def family_keys(self) -> range:
        return range(self.family << ARRIVAL_BITS, (self.family + 1) << ARRIVAL_BITS)

    @property
    def shape(self) -> Shape:
        return Shape(self.model, self.vector_size)

    @property
    def keys(self) -> range:
        """All keys that the space can give out."""
        return range(self.number << ARRIVAL_BITS, (self.number + 1) << ARRIVAL_BITS)

    @property
    def next_key(self) -> int:
        return (self.number << ARRIVAL_BITS) + self.arrivals

    def keys_in(self, other: "Space", keys: Iterable[int]) -> list[int]:
        """The keys with the same places in another space's order of arrival."""
        shift = other.keys.start - self.keys.start
        return [key + shift for key in keys]

    def take_key(self) -> int:
        key = self.next_key
        self.arrivals += 1
        return key


# The `vector_model` of a damaged memory's stand-in, by which an index finds them all.
STAND_IN_MODEL = "(damaged)"


class Record(msgspec.Struct, gc=False):
    # Unique in the store, rising with arrival, kept across updates, and never used again.
    key: int
    memory: Memory
    # The memory's vectors, if a write has already had to make arrays of them.
    windows: Sequence[Floats] = ()
    # Its row fails its checksum. The memory is then a stand-in, without content or vectors: fit to
    # be counted, erased or replaced, and never to be returned or written.
    damaged: bool = False


def sound(record: Record) -> Record:
    """For work that must fail, and say why, if it cannot have the memory itself."""
    if record.damaged:
        raise Failure(
            error_pb2.ERROR_REASON_STORAGE_CORRUPT,
            f"the memory {quoted(record.memory.id)} is damaged. Run `memoryd repair`, or delete "
            "or overwrite it.",
        )
    return record
