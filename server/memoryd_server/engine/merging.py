"""Merges near duplicates: the more important supersedes the other, and takes its edges."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from memoryd.v1.memory_pb2 import Edge, Memory
from memoryd.v1.upkeep_service_pb2 import Merge
from memoryd_server import pacing
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.postings import hashes
from memoryd_server.analysis.twins import Twins
from memoryd_server.engine import changes
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.plans import Plan
from memoryd_server.model import duplicates, edges, times, usage, vectors
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader

Pair = tuple[int, int]

_PAIRS_AT_ONCE = 128


def _mergeable(memory: Memory) -> bool:
    """First windows that agree say little about the rest of a long text."""
    return bool(memory.vector) and not memory.extra_vectors and not usage.hidden(memory)


def _group(memory: Memory) -> str:
    return f"{duplicates.wording(memory)}{memory.scope}"


def _may_take_over(kept: Memory, merged: Memory) -> bool:
    return (
        not usage.exempt(merged)
        and (usage.exempt(kept) or kept.importance >= merged.importance)
        and duplicates.outlasts(kept, merged)
        and _group(kept) == _group(merged)
    )


class Merging:
    def __init__(self, space: Space, least_similarity: float, now: int) -> None:
        self._least = least_similarity
        self._now = now
        self._twins = Twins(space.vector_size)
        self._keys = Column(np.empty(0, np.int64))
        self._groups = Column(np.empty(0, np.uint64))
        self._importance = Column(np.empty(0))
        self._expiring = Column(np.empty(0, bool))
        self._merged_into: dict[int, int] = {}

    def add(self, records: Sequence[Record]) -> None:
        if records := [record for record in records if _mergeable(record.memory)]:
            memories = [record.memory for record in records]
            self._twins.add(vectors.unit(np.array([vectors.array(m.vector) for m in memories])))
            self._keys.extend(np.array([record.key for record in records]))
            self._groups.extend(hashes(map(_group, pacing.paced(memories))))
            self._expiring.extend(np.array([m.HasField("expire_time") for m in memories]))
            self._importance.extend(np.array([m.importance + usage.exempt(m) for m in memories]))

    def batches(self) -> Iterator[list[Pair]]:
        """Keys of likely pairs. The second of each is lasting, or else more important, or older."""
        keys = self._keys.values
        precedence = np.lexsort((keys, -self._importance.values, self._expiring.values)).argsort()
        pairs = self._twins.pairs(self._groups.values, precedence, self._least)
        while some := list(islice(pairs, _PAIRS_AT_ONCE)):
            yield [(keys.item(lesser), keys.item(greater)) for lesser, greater in some]

    def confirm(self, reader: Reader, space: Space, pairs: Sequence[Pair]) -> list[Merge]:
        """Those pairs that really are duplicates, as the store now has them."""
        into = self._merged_into
        keys = {key for lesser, greater in pairs for key in (lesser, into.get(greater, greater))}
        memories = {
            record.key: record.memory
            for record in reader.by_keys(space, sorted(keys))
            if _mergeable(record.memory) and not times.expired(record.memory, self._now)
        }
        merges = []
        for key, greater in pairs:
            kept_key = into.get(greater, greater)
            merged, kept = memories.get(key), memories.get(kept_key)
            if not (merged and kept and _may_take_over(kept, merged)):
                continue
            units = vectors.unit(np.array([vectors.array(m.vector) for m in (merged, kept)]))
            if (
                similarity := vectors.rounded(np.vecdot(units[:1], units[1])).item()
            ) >= self._least:
                into[key] = kept_key
                merges.append(Merge(kept_id=kept.id, merged_id=merged.id, similarity=similarity))
        return merges


def carry_out(entry: Entry, space: Space, merges: Sequence[Merge]) -> None:
    into = {merge.merged_id: merge.kept_id for merge in merges}
    writer = entry.writer
    plan = Plan(Caller(space.tenant, changes.UPKEEP), "merges", skip_invalid=False)
    keys = {r.memory.id: r.key for r in writer.by_ids(space, list({*into, *into.values()}))}
    links = writer.links(space)
    touching = {*links.leaving(list(keys.values())), *links.entering(list(keys.values()))}
    expired = {record.key for record in writer.expired(space, entry.now)}

    weights = {link.name: link.weight for link in touching}
    moved: list[tuple[Edge, bool]] = []
    for link in sorted(touching):
        from_id, to_id = into.get(link.from_id, link.from_id), into.get(link.to_id, link.to_id)
        name = from_id, link.relation, to_id
        if name == link.name or link.from_key in expired or link.to_key in expired:
            continue
        moved.append((link.edge, True))
        if from_id != to_id and link.weight > weights.get(name, -1):
            weights[name] = link.weight
            moved.append((link._replace(from_id=from_id, to_id=to_id).edge, False))
    moved += [
        (Edge(from_id=kept, to_id=merged, relation=edges.UPDATES, weight=1), False)
        for merged, kept in into.items()
    ]
    plan.edits = [
        *(
            Edit(0, id_, Memory(superseded_by=kept), {"superseded_by"})
            for id_, kept in into.items()
        ),
        *(Edit(0, edge.from_id, None, edge=edge, unlinks=unlinks) for edge, unlinks in moved),
    ]
    changes.apply_to(entry, space, plan)
