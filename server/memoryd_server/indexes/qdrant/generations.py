"""Generations, and the marker points that record how far each has come.

A generation is one build of one space. Its random epoch is in the id and the partition of each of
its points, so whatever is written late to a generation that was lost or dropped shows in no other.
The markers lie among the points that they vouch for, and so are lost or restored along with them.
"""

import secrets
from contextlib import suppress

import xxhash
from msgspec import Struct
from msgspec.structs import replace

from memoryd_server.analysis.version import ANALYSIS
from memoryd_server.errors import Unavailable
from memoryd_server.indexes.qdrant.backend import (
    Backend,
    Between,
    Condition,
    Filter,
    HasId,
    IndexKind,
    Match,
    Missing,
    Payload,
    Point,
    Search,
    tally,
)
from memoryd_server.indexes.qdrant.ids import point_id

PARTITION = "partition"
_SPACE = "space_number"
INDEXES: dict[str, IndexKind] = {PARTITION: "partition", _SPACE: "lookup"}

# Ends the partition of markers and tombstones, which no search may see.
_ASIDE = "/aside"
_POSITION = "position"
# The highest revision whose first batch has been sent.
_BEGUN = "begun"
# Qdrant places points by a hash. With this many, a shard is all but sure to hold one.
_WITNESSES_PER_SHARD = 12


class Behind(Unavailable):
    def __init__(self) -> None:
        super().__init__("the space's index is behind, and is catching up")


class Generation(Struct, frozen=True):
    number: int
    size: int
    epoch: int
    # Markers beside the head, so that one shard cannot fall behind unseen.
    witnesses: int
    position: int

    @property
    def name(self) -> str:
        return f"{self.number}/{self.epoch:x}"

    @property
    def memories(self) -> Match:
        return Match(PARTITION, [self.name])

    def id(self, key: int) -> str:
        return point_id(self.epoch, key)

    def label(self, *, aside: bool) -> Payload:
        return {PARTITION: self.name + _ASIDE * aside, _SPACE: self.number}

    def witness_ids(self) -> list[str]:
        # No key has the highest bit.
        return [self.id(2**63 + i) for i in range(self.witnesses)]


class Generations:
    """A space's head marker has a fixed id, and names the generation that counts."""

    def __init__(self, backend: Backend, store_identity: str) -> None:
        self._backend = backend
        # Another store's collection, even if it is restored under our name, holds no head of ours.
        # Nor does one that another analysis filled, so its spaces are built again and then swept.
        self._heads = xxhash.xxh3_64_intdigest(f"{store_identity} {ANALYSIS}".encode())

    def read(self, number: int, size: int) -> Generation | None:
        head = self._head(number, size)
        if head is None or not head.witnesses:
            return head
        search = Search(Filter([HasId(head.witness_ids())]), head.witnesses, fields=[_POSITION])
        (found,) = self._backend.search(size, [search])
        if len(found) < head.witnesses:
            self.erase(size, head.name)
            return None
        lowest = min(hit.payload[_POSITION] for hit in found)
        return replace(head, position=min(head.position, lowest))

    def start(self, number: int, size: int, shards: int) -> Generation:
        """The generation that counts, which is another replica's if that came first."""
        witnesses = _WITNESSES_PER_SHARD * shards if shards > 1 else 0
        new = Generation(number, size, secrets.randbits(63), witnesses, -1)
        payload = new.label(aside=True) | {_POSITION: new.position, _BEGUN: new.position}
        if witnesses:
            self._backend.upsert(size, [Point(id_, payload) for id_ in new.witness_ids()], None)
        head = Point(self._head_id(number), payload | {"epoch": new.epoch, "witnesses": witnesses})
        self._backend.upsert(size, [head], None)
        if started := self.read(number, size):
            return started
        raise Behind

    def begin(self, generation: Generation, revision: int) -> None:
        """Leaves a trace that a backup from before this step's points does not have."""
        where = self._markers(generation, Between(_BEGUN, high=revision - 1))
        self._backend.amend(generation.size, where, {_BEGUN: revision})

    def advance(self, generation: Generation, begun: int, revision: int) -> Generation:
        """Refused if the collection no longer has all that the step built on, or wrote."""
        lower, intact = Between(_POSITION, high=revision - 1), Between(_BEGUN, low=begun)
        where = self._markers(generation, lower, intact)
        self._backend.amend(generation.size, where, {_POSITION: revision})
        # Qdrant does not say whether a condition held.
        latest = self.read(generation.number, generation.size)
        if latest is None or latest.epoch != generation.epoch:
            self.erase(generation.size, generation.name)
        elif latest.position >= revision:
            return latest
        raise Behind

    def proof(self, generation: Generation) -> Search:
        """Finds as many points as its limit, unless the collection has fallen behind."""
        return Search(self._markers(generation), 1 + generation.witnesses)

    def erase(self, size: int, name: str) -> None:
        # Markers go first, so that none ever vouches for half a generation.
        for partition in (name + _ASIDE, name):
            self._backend.delete(size, Filter([Match(PARTITION, [partition])]))

    def erase_space(self, number: int, size: int) -> None:
        with suppress(Missing):
            for condition in (HasId([self._head_id(number)]), Match(_SPACE, [number])):
                self._backend.delete(size, Filter([condition]))

    def sweep(self, size: int) -> set[int]:
        """Erases the generations that no head names. Returns the numbers of the others' spaces."""
        partitions = tally(self._backend, size, PARTITION, Filter(), exact=False)
        names = {partition.removesuffix(_ASIDE) for partition in partitions}
        numbers = {name: int(name.partition("/")[0]) for name in names}
        heads = Filter([HasId(list(map(self._head_id, set(numbers.values()))))])
        found = self._backend.scroll(size, heads, [PARTITION], 4096)
        counting = {hit.payload[PARTITION].removesuffix(_ASIDE) for hit in found}
        for name in names - counting:
            self.erase(size, name)
        return {numbers[name] for name in names & counting}

    def _head_id(self, number: int) -> str:
        return point_id(self._heads, number)

    def _head(self, number: int, size: int) -> Generation | None:
        fields = ["epoch", "witnesses", _POSITION]
        search = Search(Filter([HasId([self._head_id(number)])]), 1, fields=fields)
        try:
            (found,) = self._backend.search(size, [search])
        except Missing:
            return None
        return Generation(number, size, **found[0].payload) if found else None

    def _markers(self, generation: Generation, *also: Condition) -> Filter:
        ids = HasId([self._head_id(generation.number), *generation.witness_ids()])
        ours = Match(PARTITION, [generation.name + _ASIDE])
        return Filter([ids, ours, Between(_POSITION, low=generation.position), *also])
