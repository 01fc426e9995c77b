"""The Index port on any Qdrant backend."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import xxhash

from memoryd_server import limits
from memoryd_server.analysis.query import Query
from memoryd_server.indexes.qdrant import ids, points
from memoryd_server.indexes.qdrant.backend import Backend, Filter, HasId, Missing, Point
from memoryd_server.indexes.qdrant.census import Census
from memoryd_server.indexes.qdrant.generations import Behind, Generation, Generations
from memoryd_server.indexes.qdrant.selection import QdrantSelection
from memoryd_server.indexes.qdrant.view import View
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Position, Record, Space
from memoryd_server.ports.index import Selection

# Of memories. Their points are a few times as large.
_BATCH_BYTES = limits.MIB
# Of the memory that a point was made from. It stands for the vectors, which are not read back.
_CHECKSUM = "checksum"


@dataclass
class _Footing:
    """What a thread was last told of a space, and so builds on or relies on."""

    number: int
    size: int
    generation: Generation | None
    # The revision of its first `apply` since.
    begun: int = -1


class _Thread(threading.local):
    footing: _Footing | None = None


class QdrantIndex:
    residence = None

    def __init__(self, backend: Backend, store_identity: str, *, readable: bool = True) -> None:
        self.backend = backend
        self._readable = readable
        self._generations = Generations(backend, store_identity)
        self._census = Census()
        # Only a guess: every read and every advance proves it against the markers.
        self._known: dict[int, Generation] = {}
        self._thread = _Thread()

    def position(self, space: Space) -> int | None:
        generation = self._find(space).generation
        return generation.position if generation else None

    def horizon(self, space: Space) -> Position | None:
        generation = (self._footing(space) or self._find(space)).generation
        return generation.horizon if generation else None

    def extend(self, space: Space, horizon: Position) -> None:
        with self._doubting(space.number):
            footing, generation = self._started(space)
            self._generations.extend(generation, horizon.revision, space.position)
            latest = self._generations.reread(generation)
            if latest.position < generation.position:
                raise Behind
            footing.generation = self._known[space.number] = latest

    def apply(
        self, space: Space, revision: int, records: Sequence[Record], removed: Sequence[int]
    ) -> None:
        with self._doubting(space.number):
            footing, generation = self._started(space)
            if footing.begun < 0:
                if generation.witnesses or generation.horizon.revision < revision:
                    self._generations.extend(generation, revision - 1, space.position)
                footing.begun = revision
            self._census.forget(space.number)
            older = points.no_newer_than(revision)
            for batch in by_bytes(records, lambda record: record.memory.ByteSize(), _BATCH_BYTES):
                made = _points(generation, revision, batch)
                if self._readable:
                    for point, record in zip(made, batch, strict=True):
                        point.payload.update(points.readable(space, record.memory))
                self.backend.upsert(generation.size, made, older)
            if removed:
                made = [points.tombstone(generation, revision, key) for key in removed]
                self.backend.upsert(generation.size, made, older)

    def advance(self, space: Space, revision: int) -> None:
        with self._doubting(space.number):
            footing, generation = self._started(space)
            if revision > generation.position:
                generation = self._generations.advance(generation, footing.begun, revision)
            self._stand(space.number, generation.size, generation)

    @contextmanager
    def select(self, space: Space, query: Query) -> Iterator[Selection]:
        footing = self._footing(space)
        generation = footing.generation if footing else None
        if not (generation and _covers(generation, space)):
            generation = self._find(space).generation
        if not (generation and _covers(generation, space)):
            raise Behind
        with self._doubting(space.number):
            proof = self._generations.proof(generation)
            view = View(self.backend, generation, proof, generation.horizon)
            try:
                yield QdrantSelection(view, self._census, query)
            finally:
                if view.horizon != generation.horizon:
                    # What was counted meanwhile is not of the horizon that it is kept under.
                    self._forget(space.number)

    def differing(self, space: Space, records: Sequence[Record]) -> list[int]:
        with self._doubting(space.number):
            generation = (self._footing(space) or self._find(space)).generation
            if generation is None:
                raise Behind
            made = {point.id: point.payload for point in _points(generation, 0, records)}
            fields = {field for payload in made.values() for field in payload} - {"as_of"}
            where = Filter([HasId(list(made)), generation.memories])
            return [
                ids.member(id_)
                for id_, _, held in self.backend.scroll(
                    generation.size, where, [*fields], len(made)
                )
                if any(_sorted(held.get(name)) != _sorted(made[id_].get(name)) for name in fields)
            ]

    def spaces(self) -> list[int]:
        """Also erases what late appliers left, which belongs to no space that could be dropped."""
        held: set[int] = set()
        for size in sorted(self.backend.sizes(), reverse=True):
            with suppress(Missing):
                numbers = self._generations.sweep(size)
                for outgrown in numbers & held if size == 0 else ():
                    self._generations.erase_space(outgrown, size)
                held |= numbers
        return sorted(held)

    def drop(self, number: int) -> None:
        try:
            for size in self.backend.sizes():
                self._generations.erase_space(number, size)
        finally:
            # Last, since another thread may read the markers until they are gone.
            self._forget(number)

    def check(self) -> None:
        self.backend.check()

    def close(self) -> None:
        self.backend.close()

    def _find(self, space: Space) -> _Footing:
        """A space moves to another collection once, when its first vector settles its size."""
        known = self._known.get(space.number)
        if known and known.horizon == space.position and _covers(known, space):
            return self._stand(space.number, known.size, known)
        size = space.vector_size or (known.size if known else 0)
        found = self._generations.read(space.number, size)
        # One of another size is from before the database went back, and must be seen to be dropped.
        for other in () if found else set(self.backend.sizes()) - {0, size}:
            found = found or self._generations.read(space.number, other)
        return self._stand(space.number, found.size if found else size, found)

    def _footing(self, space: Space) -> _Footing | None:
        footing = self._thread.footing
        return footing if footing and footing.number == space.number else None

    def _stand(self, number: int, size: int, generation: Generation | None) -> _Footing:
        if generation:
            self._known[number] = generation
        else:
            self._forget(number)
        self._thread.footing = footing = _Footing(number, size, generation)
        return footing

    def _started(self, space: Space) -> tuple[_Footing, Generation]:
        footing = self._footing(space) or self._find(space)
        if footing.generation:
            return footing, footing.generation
        shards = self.backend.prepare(footing.size, points.INDEXES)
        generation = self._generations.start(space.number, footing.size, shards, space.position)
        if footing.size:
            self._generations.erase_space(space.number, 0)
        return self._stand(space.number, footing.size, generation), generation

    @contextmanager
    def _doubting(self, number: int) -> Iterator[None]:
        try:
            yield
        except (Behind, Missing):
            self._forget(number)
            raise

    def _forget(self, number: int) -> None:
        self._known.pop(number, None)
        self._census.forget(number)
        self._thread.footing = None


def _points(generation: Generation, revision: int, records: Sequence[Record]) -> list[Point]:
    made = list(points.of_records(generation, revision, records))
    for point, record in zip(made, records, strict=True):
        point.payload[_CHECKSUM] = xxhash.xxh3_64_hexdigest(record.memory.SerializeToString())
    return made


def _sorted(value: Any) -> Any:
    """The order of a point's terms depends on the batch that it came in."""
    if isinstance(value, dict):
        return sorted((name, _sorted(each)) for name, each in value.items())
    return sorted(map(_sorted, value)) if isinstance(value, list) else value


def _covers(generation: Generation, space: Space) -> bool:
    return generation.position >= space.revision and generation.size >= space.vector_size
