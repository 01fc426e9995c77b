"""Works out what a plan's edits leave, in order, from what is stored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Edge, Memory
from memoryd_server.engine import edits, succession
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.likeness import Peers
from memoryd_server.engine.names import no_such_memory
from memoryd_server.engine.plans import Plan
from memoryd_server.engine.repeats import Repeats
from memoryd_server.errors import Failure, not_allowed, quoted
from memoryd_server.model import duplicates, edges, times, vectors
from memoryd_server.model.records import Record

EdgeName = tuple[str, str, str]


class Draft:
    def __init__(self, plan: Plan, stored: Iterable[Record], peers: Peers | None, now: int) -> None:
        """`stored` has the memories that the edits name and the duplicates that the peers offer.

        It also has those that are superseded by one that is deleted or has expired.
        """
        self._plan = plan
        self._peers = peers
        self._now = now
        self._before: dict[str, Record] = {}
        # Outside the caller's reach. No edit sees them.
        self.foreign: dict[str, Record] = {}
        # By a successor's id. Some may have gone or changed since.
        self._predecessors: dict[str, set[str]] = defaultdict(set)
        expired, reach = {}, plan.caller.reach
        for record in stored:
            memory = record.memory
            if times.expired(memory, now):
                expired[memory.id] = memory.superseded_by
                continue
            (self._before if reach.covers(memory.scope) else self.foreign)[memory.id] = record
            if memory.superseded_by:
                self._predecessors[memory.superseded_by].add(memory.id)
        # One that has not changed is the stored record itself. A new memory's key is still 0.
        self.after = dict(self._before)
        # A write with an expected revision must move it on, or a rival could succeed too.
        self.contested = {edit.id for edit in plan.edits} if plan.always_writes else set()
        # Their weights. None removes the edge.
        self.edges: dict[EdgeName, float | None] = {}
        # Kept only if a delete may need it.
        self._edges_of: dict[str, list[EdgeName]] = defaultdict(list)
        self._deletes = any(edit.is_delete for edit in plan.edits)
        self._peer_keys: dict[str, int] = {}
        self._stand_ins: dict[str, str] = {}
        self._repeats = Repeats()
        self._release(expired)
        applied = []
        for edit in plan.caller.attending(plan.edits):
            try:
                self._apply(edit)
                applied.append(edit)
            except Failure as failure:
                plan.reject(edit.index, edit.id, failure)
        plan.edits = applied

    def key_of(self, memory_id: str) -> int:
        """Of an edge's end."""
        record = self.after.get(memory_id)
        return record.key if record else self._peer_keys[memory_id]

    def _apply(self, edit: Edit) -> None:
        if self._stand_ins and not edit.is_put:
            edit.rename(self._stand_ins)
        if edit.expected_revision is not None:
            _check_revision(self._before.get(edit.superseded or edit.id), edit.expected_revision)
            self.contested.add(edit.id)
        if edit.edge is not None:
            self._link(edit.edge, edit.unlinks)
        elif edit.memory is None:
            if gone := self.after.pop(edit.id, None):
                self._release({edit.id: gone.memory.superseded_by})
            for name in self._edges_of.pop(edit.id, ()):
                self.edges.pop(name, None)
        elif edit.paths is not None:
            memory = edits.patched(self._existing(edit.id), edit.memory, edit.paths)
            self._repeats.count(memory)
            if self._plan.check_metadata and "metadata_json" in edit.paths:
                self._plan.check_metadata(memory.metadata_json)
            self._put(memory, edit)
        elif edit.superseded:
            self._supersede(edit, edit.memory)
        elif edit.reverted_key:
            self._revert(edit, edit.memory)
        elif old := self.after.get(edit.id):
            self._replace(edit, edit.memory, old.memory)
        elif self._peers:
            self._put_among(self._peers, edit, edit.memory)
        else:
            self._put(edit.memory, edit)

    def _existing(self, memory_id: str) -> Memory:
        if memory_id not in self.after:
            raise no_such_memory(memory_id)
        return self.after[memory_id].memory

    def _put(self, memory: Memory, edit: Edit | None = None) -> None:
        """Without an edit, the memory has the content and the vectors that it had."""
        if not self._plan.caller.reach.whole:
            self._plan.caller.check_scope(memory.scope)
            if memory.id in self.foreign:
                raise not_allowed("the id is in use outside the key's scopes. Choose another.")
        record = Record(0, memory, edit.windows if edit else ())
        if old := self.after.get(memory.id):
            record.key = old.key
            if old.memory.HasField("create_time") and not memory.HasField("create_time"):
                memory.create_time.CopyFrom(old.memory.create_time)
        self.after[memory.id] = record
        if memory.superseded_by:
            self._predecessors[memory.superseded_by].add(memory.id)
        if self._peers:
            self._peers.note(memory, edit)

    def _replace(self, edit: Edit, memory: Memory, old: Memory) -> None:
        if memory.scope != old.scope and edit.expected_revision is None:
            raise _conflict(
                "the id is in use in another scope. Choose another id, or move that memory: "
                "update its scope, or give its expected_revision."
            )
        if edit.bare and vectors.keep_own(memory, old):
            # Not the edit that was compared, whose vectors were computed.
            edit = replace(edit, windows=())
        self._put(memory, edit)

    def _revert(self, edit: Edit, memory: Memory) -> None:
        if self.after.get(edit.id, Record(0, memory)).key != edit.reverted_key:
            raise no_such_memory(edit.id)
        if memory.superseded_by not in self.after and memory.superseded_by not in self.foreign:
            memory.superseded_by = ""
        self._put(memory, edit)

    def _put_among(self, peers: Peers, edit: Edit, memory: Memory) -> None:
        for twin in peers.duplicates(edit, memory, self.after):
            if (both := duplicates.absorbing(twin, memory, self._now)) is None:
                continue
            if both is not twin:
                self._put(both)
            if edit.id not in self.foreign:
                self._release({edit.id: twin.id})
            self._stand_ins[edit.id] = twin.id
            edit.id = twin.id
            self._plan.duplicates.append(edit.index)
            return
        self._put(memory, edit)
        self._stand_ins.pop(edit.id, None)
        for similarity, peer in peers.related(edit, memory, self.after):
            self._peer_keys[other := peer.id] = peer.key
            self._add((edit.id, edges.RELATED_TO, other), similarity)

    def _release(self, erased: Mapping[str, str]) -> None:
        """Passes on what these memories superseded. `erased` has each one's own successor."""
        for gone in erased:
            for id_ in self._predecessors.pop(gone, ()):
                records = self.foreign if id_ in self.foreign else self.after
                if (old := records.get(id_)) and old.memory.superseded_by == gone:
                    record = records[id_] = succession.released(old, erased)
                    if heir := record.memory.superseded_by:
                        self._predecessors[heir].add(id_)

    def _supersede(self, edit: Edit, memory: Memory) -> None:
        old = self._existing(edit.superseded)
        if old.superseded_by:
            raise _conflict(
                f"{quoted(old.id)} is superseded by {quoted(old.superseded_by)} already"
            )
        if edit.id in self.after:
            raise _conflict("the new memory's id is in use. Leave it empty, or choose another.")
        if edit.inherits_scope:
            memory.scope = old.scope
        self._put(edits.patched(old, Memory(superseded_by=edit.id), {"superseded_by"}))
        self._put(memory, edit)
        self._add((edit.id, edges.UPDATES, old.id), 1.0)

    def _link(self, edge: Edge, unlinks: bool) -> None:
        if not unlinks:
            self._existing(edge.from_id)
            self._existing(edge.to_id)
        # Two duplicates may have become one memory.
        if edge.from_id != edge.to_id and edge.from_id in self.after and edge.to_id in self.after:
            self._add((edge.from_id, edge.relation, edge.to_id), None if unlinks else edge.weight)

    def _add(self, name: EdgeName, weight: float | None) -> None:
        self.edges[name] = weight
        if self._deletes:
            self._edges_of[name[0]].append(name)
            self._edges_of[name[2]].append(name)


def _conflict(message: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_CONFLICT, message)


def _check_revision(record: Record | None, expected: int) -> None:
    actual = record.memory.revision if record else 0
    if actual != expected:
        state = f"is at revision {actual}" if record else "does not exist"
        raise Failure(
            error_pb2.ERROR_REASON_REVISION_MISMATCH,
            f"expected_revision is {expected}, but the memory {state}. Read it again.",
        )
