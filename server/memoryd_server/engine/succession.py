"""A superseded memory stays hidden only while a successor stands in for it."""

from collections.abc import Collection, Mapping

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.model import times
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader


def predecessors(reader: Reader, space: Space, ids: Collection[str], now: int) -> list[Record]:
    """The memories that these supersede, and in turn those that the expired among them do."""
    found: dict[int, Record] = {}
    while ids:
        new = [r for r in reader.superseded_by(space, list(ids)) if r.key not in found]
        found.update((record.key, record) for record in new)
        ids = [record.memory.id for record in new if times.expired(record.memory, now)]
    return list(found.values())


def released(record: Record, erased: Mapping[str, str]) -> Record:
    """A copy that is superseded by the first of its successors to remain, or by none.

    `erased` has the successor of each erased memory, by id.
    """
    memory = Memory()
    memory.CopyFrom(record.memory)
    successor, passed = memory.superseded_by, {memory.id}
    while successor in erased and successor not in passed:
        passed.add(successor)
        successor = erased[successor]
    memory.superseded_by = "" if successor in passed else successor
    return Record(record.key, memory)
