"""Checks a snapshot's blocks and stores them in one space.

A checksum shows that a file is whole, not that this server wrote it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from memoryd.v1.artifact_service_pb2 import Artifact
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_server import pacing
from memoryd_server.engine.usage import check_feedback
from memoryd_server.errors import invalid, quoted
from memoryd_server.model import artifacts, edges, memories, times, vectors
from memoryd_server.model.edges import Link
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Writer

_FOREVER = 2**63 - 1
_MOST_VERSIONS = 2**53


class Loader:
    def __init__(self, space: Space, name: str) -> None:
        self.space = space
        self._name = name
        self._last_version = (0, 0)
        # The artifact that is being filled, its number and its next chunk's position.
        self._open: tuple[Artifact, artifacts.Measure] | None = None
        self._number = self._position = 0

    def check(self, block: SnapshotBlock) -> tuple[list[Record], Callable[[Writer], None]]:
        """Does what needs no transaction, and returns the memories and the rest of the work."""
        space, records = self.space, []
        for memory in pacing.paced(block.memories):
            _check(memory)
            if windows := vectors.normalise(memory, space.model, space.vector_size):
                space.vector_size = len(windows[0])
            records.append(Record(space.take_key(), memory, windows))
        vectors.check_finite([row for record in records for row in record.windows])
        if records and space.unsettled:
            raise invalid("a space with memories", "cannot be unsettled")
        for memory in pacing.paced(block.versions):
            _check(memory)
            # A version may be from before a reembed.
            vectors.check_finite(vectors.normalise(memory, memory.vector_model, 0))
        for given in block.feedback:
            check_feedback(given.feedback)
            times.check("feedback.time", given.feedback.time)
        for edge in block.edges:
            edges.normalise(edge)
        return records, partial(self._fill, block, records)

    def _fill(self, block: SnapshotBlock, records: Sequence[Record], writer: Writer) -> None:
        space = self.space
        ids = {record.memory.id for record in records}
        if len(ids) < len(records) or next(writer.by_ids(space, list(ids)), None):
            raise invalid("an id", "comes twice")
        writer.change(space, (), records)
        self._add_versions(writer, block.versions)
        owners = self._owners(writer, (given.id for given in block.feedback))
        for given in block.feedback:
            writer.opinions(space).add(owners[given.id].key, given)
        owners = self._owners(writer, (id_ for e in block.edges for id_ in (e.from_id, e.to_id)))
        weights = {(e.from_id, e.relation, e.to_id): e.weight for e in block.edges}
        links = [Link(owners[n[0]].key, owners[n[2]].key, *n, w) for n, w in weights.items()]
        writer.links(space).add(links)
        space.linked |= bool(links)
        self._add_artifact(writer, block)

    def _owners(self, writer: Writer, named: Iterable[str]) -> dict[str, Record]:
        ids = set(named)
        found = {record.memory.id: record for record in writer.by_ids(self.space, list(ids))}
        if missing := ids.difference(found):
            raise invalid(f"the memory {quoted(min(missing))}", "is referred to before it comes")
        return found

    def _add_versions(self, writer: Writer, versions: Sequence[Memory]) -> None:
        owners, records = self._owners(writer, (version.id for version in versions)), []
        for version in versions:
            owner = owners[version.id]
            place = owner.key, version.version
            if place <= self._last_version or version.version >= owner.memory.version:
                raise invalid(f"a version of {quoted(version.id)}", "is out of order")
            self._last_version = place
            records.append(Record(owner.key, version))
        writer.versions(self.space).add(records, time.time_ns())

    def _add_artifact(self, writer: Writer, block: SnapshotBlock) -> None:
        """Any block but a chunk ends the artifact before it."""
        kept = writer.artifacts(self.space)
        if self._open and (block.HasField("artifact") or not block.chunk):
            (artifact, measure), self._open = self._open, None
            measure.settle(artifact)
            if kept.get(artifact.key):
                raise invalid(f"the artifact {quoted(artifact.key)}", "comes twice")
            owners = self._owners(writer, filter(None, [artifact.memory_id])).values()
            kept.publish(self._number, artifact, next((owner.key for owner in owners), None))
        if block.HasField("artifact"):
            artifacts.normalise(block.artifact, self._name)
            times.check("artifact.create_time", block.artifact.create_time)
            self._open = block.artifact, artifacts.Measure()
            self._number, self._position = kept.begin(_FOREVER), 0
        if block.chunk:
            if self._open is None or len(block.chunk) > artifacts.CHUNK_BYTES:
                raise invalid("a chunk", "is too large, or belongs to no artifact")
            self._open[1].add(block.chunk)
            kept.add_chunk(self._number, self._position, block.chunk)
            self._position += 1


def _check(memory: Memory) -> None:
    if not (memory.id and memory.HasField("create_time") and memory.HasField("update_time")):
        raise invalid("a memory", "lacks its id, create_time or update_time")
    if not 1 <= memory.version <= _MOST_VERSIONS:
        raise invalid("a memory's version", "must be at least 1")
    times.check("update_time", memory.update_time)
    memories.check_name("updated_by", memory.updated_by)
    memory.revision = 0
    memories.normalise(memory)
    memories.check_whole(memory)
