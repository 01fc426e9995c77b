"""Moves a space to another model, beside any servers that go on writing to it.

A nameless successor is filled with the memories, each at its own place in the order of arrival,
and then takes the name. A write withdraws the successor's copies of what it changes. So whatever
the successor holds is done, and no other record of progress is needed.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.engine import changes
from memoryd_server.engine.follower import current
from memoryd_server.engine.ledger import Entry, Ledger
from memoryd_server.engine.names import find_space
from memoryd_server.errors import Failure, SetupError, quoted
from memoryd_server.model import memories, times, vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Shape, Space, new_stamp, sound
from memoryd_server.ports.embedder import Embedder
from memoryd_server.ports.store import Reader, Store, Writer

_BATCH_ROWS = 128
_BATCH_BYTES = 4 * limits.MIB
# The longest that a run which is killed at its very end holds up the space's writers.
_PAUSE = 10 * times.SECOND
_FOREVER = 2**63 - 1


def cancel(store: Store, tenant: str, name: str) -> bool:
    """Erases the work of an unfinished run, and says whether there was any."""

    def work(entry: Entry) -> bool:
        if space := find_space(entry.writer, name):
            entry.retire_successor(space)
            entry.writer.save_space(space)
        return bool(entry.retired)

    return Ledger(store, None).write(tenant, work)


class Reembedding:
    def __init__(
        self,
        store: Store,
        embedder: Embedder,
        replace_own_vectors: bool,
        progress: Callable[[int, int], None],
    ) -> None:
        """`progress` takes the memories done and the total."""
        self._store = store
        self._ledger = Ledger(store, None)
        self._embedder = embedder
        self._replace_own_vectors = replace_own_vectors
        self._progress = progress

    def run(self, tenant: str, name: str) -> int | None:
        """The number of memories that the space holds, or None if it had the model already."""
        with self._store.read(tenant) as reader:
            space = find_space(reader, name)
        if space is None:
            raise SetupError(f"the tenant {quoted(tenant)} has no space {quoted(name)}")
        if space.model == self._embedder.model:
            return None
        space = self._ledger.write(tenant, partial(self._begin, space))
        keys = _given_out(space)
        while True:
            self._copy(space, keys)
            with self._store.read(tenant) as reader:
                latest, _ = _pair(reader, space)
                keys = _changed(reader, latest, space.revision)
            space = latest
            if len(keys) <= _BATCH_ROWS:
                self._copy(space, keys)
                space, keys = self._ledger.write(tenant, partial(_switch_or_pause, space))
                if not keys:
                    with self._store.read(tenant) as reader:
                        return reader.count(space)

    def _begin(self, space: Space, entry: Entry) -> Space:
        writer, model = entry.writer, self._embedder.model
        space = current(writer, space)
        earlier = writer.space_by_number(space.successor)
        if earlier is None or earlier.model != model:
            entry.retire_successor(space)
            space.successor = writer.add_space(None, Shape(model, 0), _FOREVER).number
            writer.save_space(space)
        return space

    def _copy(self, space: Space, keys: Sequence[int]) -> None:
        for batch in self._waiting(space, keys):
            self._embed([record.memory for record in batch])
            self._store.write(space.tenant, partial(_fill, space, batch))

    def _waiting(self, space: Space, keys: Sequence[int]) -> Iterator[list[Record]]:
        """Batches of the memories with these keys that have no copy, outside any transaction."""
        for start in range(0, len(keys), _BATCH_ROWS):
            some = keys[start : start + _BATCH_ROWS]
            while some:
                with self._store.read(space.tenant) as reader:
                    latest, successor = _pair(reader, space)
                    self._progress(reader.count(successor), reader.count(latest))
                    records = _uncopied(reader, latest, successor, some)
                    batch = next(by_bytes(records, _size, _BATCH_BYTES), [])
                if not batch:
                    break
                some = some[some.index(batch[-1].key) + 1 :]
                yield batch

    def _embed(self, batch: Sequence[Memory]) -> None:
        for memory in batch:
            self._check_replaceable(memory)
        worded = [memory for memory in batch if memory.content.strip()]
        try:
            embedded = self._embedder.embed([memory.content for memory in worded]) if worded else []
            for memory, rows in zip(worded, embedded, strict=True):
                vectors.attach(memory, list(rows), self._embedder.model)
                vectors.check_finite(vectors.normalise(memory, self._embedder.model, 0))
                memories.check_whole(memory)
        except Failure as failure:
            if failure.reason != error_pb2.ERROR_REASON_LIMIT_EXCEEDED:
                raise
            if len(worded) == 1:
                raise failure.at(f"the memory {quoted(worded[0].id)}") from None
            for memory in worded:
                self._embed([memory])

    def _check_replaceable(self, memory: Memory) -> None:
        if memory.vector and not memory.content.strip():
            raise SetupError(
                f"the memory {quoted(memory.id)} has a vector, and no text to compute another "
                "from. Give it content or delete it, and run this again."
            )
        if memory.vector and not (memory.vector_model or self._replace_own_vectors):
            raise SetupError(
                f"the memory {quoted(memory.id)} has a vector from its caller. To replace such "
                "vectors with the model's, run this again with --replace-own-vectors."
            )


def _size(record: Record) -> int:
    return record.memory.ByteSize()


def _state(memory: Memory) -> tuple[int, float, bytes]:
    """Use and decay change a memory without a new revision."""
    return memory.revision, memory.importance, memory.usage.SerializeToString()


def _given_out(space: Space) -> Sequence[int]:
    return range(space.keys.start, space.next_key)


def _changed(reader: Reader, space: Space, since: int) -> Sequence[int]:
    keys = reader.changed_keys(space, since)
    return _given_out(space) if keys is None else keys


def _pair(reader: Reader, space: Space) -> tuple[Space, Space]:
    """The space and its successor at the reader's revision."""
    latest, successor = map(reader.space_by_number, (space.number, space.successor))
    if not (latest and successor and latest.successor == successor.number):
        raise SetupError("the space was dropped or restored, or another reembed ended this one")
    return latest, successor


def _uncopied(
    reader: Reader, space: Space, successor: Space, keys: Sequence[int]
) -> Iterator[Record]:
    """An expired memory is as good as erased, and needs no copy."""
    copies = (key for key, _ in reader.places(successor, space.keys_in(successor, keys)))
    rest = sorted(set(keys).difference(successor.keys_in(space, copies)))
    now = time.time_ns()
    stored = reader.by_keys(space, rest, salvage=True)
    return (sound(r) for r in stored if not times.expired(r.memory, now))


def _fill(space: Space, batch: Sequence[Record], writer: Writer) -> None:
    space, successor = _pair(writer, space)
    waiting = _uncopied(writer, space, successor, [record.key for record in batch])
    states = {record.key: _state(record.memory) for record in waiting}
    # The others changed while they were embedded, and are in the log.
    kept = [record for record in batch if states.get(record.key) == _state(record.memory)]
    for memory in (record.memory for record in kept if record.memory.vector):
        vectors.check_size("a new vector", vectors.array(memory.vector), successor.vector_size)
        successor.vector_size = len(memory.vector)
    keys = space.keys_in(successor, (record.key for record in kept))
    copies = [Record(key, record.memory) for key, record in zip(keys, kept, strict=True)]
    writer.change(successor, (), copies)
    writer.save_space(successor)


def _switch_or_pause(copied: Space, entry: Entry) -> tuple[Space, Sequence[int]]:
    """The space that has the name afterwards, and the keys that are still to be copied."""
    writer = entry.writer
    space, successor = _pair(writer, copied)
    keys = _changed(writer, space, copied.revision)
    if len(keys) > _BATCH_ROWS:
        return space, keys
    if next(_uncopied(writer, space, successor, keys), None):
        # Steady writes might otherwise never leave a gap to switch in.
        space.paused_until = entry.now + _PAUSE
        writer.save_space(space)
        return space, keys
    # Those that have expired have no copy, so their history and edges must go now.
    space.paused_until = 0
    changes.erase(entry, space, sorted(record.key for record in writer.expired(space, entry.now)))
    if writer.count(successor) < writer.count(space):
        # The database went back, and took with it copies that were thought to be done.
        return space, _given_out(space)
    successor.inherited, space.inherited = space.family, successor.family
    successor.policy, successor.linked = space.policy, space.linked
    successor.name, successor.arrivals, successor.keep_until = space.name, space.arrivals, 0
    successor.revision = successor.restored_revision = entry.take_revision()
    space.successor, successor.stamp = 0, new_stamp()
    entry.retire(space)
    writer.save_space(successor)
    return successor, []
