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
    Hit,
    IndexKind,
    Match,
    Missing,
    Payload,
    Point,
    Search,
    tally,
)
from memoryd_server.indexes.qdrant.ids import point_id
from memoryd_server.model.records import Position

PARTITION = "partition"
_SPACE = "space_number"
INDEXES: dict[str, IndexKind] = {PARTITION: "partition", _SPACE: "lookup"}

# Raise it for any change to the markers.
_LAYOUT = 2
# Ends the partition of markers and tombstones, which no search may see.
_ASIDE = "/aside"
_POSITION = "position"
# The horizon. It is moved before a step's first point is sent.
_BEGUN, _STAMP = "begun", "stamp"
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
    horizon: Position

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


def horizon_of(markers: list[Hit]) -> Position:
    """The latest, since a shard may have fallen behind."""
    return max(Position(hit.payload[_BEGUN], hit.payload[_STAMP]) for hit in markers)


def _payload(horizon: Position) -> Payload:
    return {_BEGUN: horizon.revision, _STAMP: horizon.stamp}


class Generations:
    """A space's head marker has a fixed id, and names the generation that counts."""

    def __init__(self, backend: Backend, store_identity: str) -> None:
        self._backend = backend
        # Another store's collection, even if it is restored under our name, holds no head of ours.
        # Nor does one that another analysis or layout filled, so its spaces are built again and
        # then swept.
        self._heads = xxhash.xxh3_64_intdigest(f"{store_identity} {ANALYSIS} {_LAYOUT}".encode())

    def read(self, number: int, size: int) -> Generation | None:
        head = self._head(number, size)
        if head is None or not head.witnesses:
            return head
        fields = [_POSITION, _BEGUN, _STAMP]
        search = Search(Filter([HasId(head.witness_ids())]), head.witnesses, fields=fields)
        (found,) = self._backend.search(size, [search])
        horizons = {head.horizon, *(horizon_of([hit]) for hit in found)}
        # Replicas in two histories may each have moved some of the markers.
        if len(found) < head.witnesses or len(dict(horizons)) < len(horizons):
            self.erase(size, head.name)
            return None
        lowest = min(hit.payload[_POSITION] for hit in found)
        return replace(head, position=min(head.position, lowest), horizon=max(horizons))

    def start(self, number: int, size: int, shards: int, horizon: Position) -> Generation:
        """The generation that counts, which is another replica's if that came first."""
        witnesses = _WITNESSES_PER_SHARD * shards if shards > 1 else 0
        new = Generation(number, size, secrets.randbits(63), witnesses, -1, horizon)
        payload = new.label(aside=True) | {_POSITION: new.position} | _payload(horizon)
        if witnesses:
            self._backend.upsert(size, [Point(id_, payload) for id_ in new.witness_ids()], None)
        head = Point(self._head_id(number), payload | {"epoch": new.epoch, "witnesses": witnesses})
        self._backend.upsert(size, [head], None)
        if started := self.read(number, size):
            return started
        raise Behind

    def extend(self, generation: Generation, earlier: int, horizon: Position) -> None:
        """Moves the markers whose horizon is no later than `earlier`.

        It also leaves a trace that a backup from before this step's points does not have.
        """
        where = self._markers(generation, Between(_BEGUN, high=earlier))
        self._backend.amend(generation.size, where, _payload(horizon))

    def reread(self, generation: Generation) -> Generation:
        """Qdrant does not say whether a condition held."""
        latest = self.read(generation.number, generation.size)
        if latest is None or latest.epoch != generation.epoch:
            self.erase(generation.size, generation.name)
            raise Behind
        return latest

    def advance(self, generation: Generation, begun: int, revision: int) -> Generation:
        """Refused if the collection no longer has all that the step built on, or wrote."""
        lower, intact = Between(_POSITION, high=revision - 1), Between(_BEGUN, low=begun)
        where = self._markers(generation, lower, intact)
        self._backend.amend(generation.size, where, {_POSITION: revision})
        if (latest := self.reread(generation)).position < revision:
            raise Behind
        return latest

    def proof(self, generation: Generation) -> Search:
        """Finds as many points as its limit, unless the collection has fallen behind."""
        return Search(self._markers(generation), 1 + generation.witnesses, fields=[_BEGUN, _STAMP])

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
        fields = ["epoch", "witnesses", _POSITION, _BEGUN, _STAMP]
        search = Search(Filter([HasId([self._head_id(number)])]), 1, fields=fields)
        try:
            (found,) = self._backend.search(size, [search])
        except Missing:
            return None
        if not found:
            return None
        epoch, witnesses, position = (found[0].payload[field] for field in fields[:3])
        return Generation(number, size, epoch, witnesses, position, horizon_of(found))

    def _markers(self, generation: Generation, *also: Condition) -> Filter:
        ids = HasId([self._head_id(generation.number), *generation.witness_ids()])
        ours = Match(PARTITION, [generation.name + _ASIDE])
        return Filter([ids, ours, Between(_POSITION, low=generation.position), *also])
