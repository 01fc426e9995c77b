"""Works out what a plan's edits leave, in order, from what is stored."""

from collections import defaultdict
from collections.abc import Iterable

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Edge, Memory
from memoryd_server.engine import edits
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.likeness import Peers
from memoryd_server.engine.names import no_such_memory
from memoryd_server.engine.plans import Plan
from memoryd_server.engine.repeats import Repeats
from memoryd_server.errors import Failure, not_allowed, quoted
from memoryd_server.model import edges
from memoryd_server.model.records import Record

EdgeName = tuple[str, str, str]


class Draft:
    def __init__(
        self, plan: Plan, before: dict[str, Record], foreign: set[str], peers: Peers | None
    ) -> None:
        """`before` has each live memory that the edits name, and each that the peers offer.

        Those outside the caller's reach are left out, and only their ids are in `foreign`.
        """
        self._foreign = foreign
        self._plan = plan
        self._before = before
        self._peers = peers
        # A new memory's key is still 0.
        self.after = dict(before)
        # A write with an expected revision must move it on, or a rival could succeed too.
        self.contested: set[str] = set()
        # None removes the edge.
        self.edges: dict[EdgeName, Edge | None] = {}
        self._edges_of: dict[str, list[EdgeName]] = defaultdict(list)
        self._stand_ins: dict[str, str] = {}
        self._repeats = Repeats()
        for edit in plan.caller.attending(plan.edits):
            try:
                self._apply(edit)
            except Failure as failure:
                raise failure.at(plan.place(edit.index, edit.id)) from None

    def _apply(self, edit: Edit) -> None:
        if self._stand_ins and not edit.is_put:
            edit.rename(self._stand_ins)
        if edit.expected_revision is not None:
            _check_revision(self._before.get(edit.superseded or edit.id), edit.expected_revision)
            self.contested.add(edit.id)
        if edit.edge is not None:
            self._link(edit.edge, edit.unlinks)
        elif edit.memory is None:
            self.after.pop(edit.id, None)
            for name in self._edges_of.pop(edit.id, ()):
                self.edges.pop(name, None)
        elif edit.paths is not None:
            memory = edits.patched(self._existing(edit.id), edit.memory, edit.paths)
            self._repeats.count(memory)
            if self._plan.check_metadata and "metadata_json" in edit.paths:
                self._plan.check_metadata(memory.metadata_json)
            self._put(Record(0, memory, edit.windows))
        elif edit.superseded:
            self._supersede(edit, edit.memory)
        elif edit.reverted_key:
            if self.after.get(edit.id, Record(0, edit.memory)).key != edit.reverted_key:
                raise no_such_memory(edit.id)
            self._put(Record(0, edit.memory, edit.windows))
        elif self._peers and edit.id not in self.after:
            self._put_among(self._peers, edit, Record(0, edit.memory, edit.windows))
        else:
            self._put(Record(0, edit.memory, edit.windows))

    def _existing(self, memory_id: str) -> Memory:
        if memory_id not in self.after:
            raise no_such_memory(memory_id)
        return self.after[memory_id].memory

    def _put(self, record: Record) -> None:
        memory = record.memory
        if not self._plan.caller.reach.whole:
            self._plan.caller.check_scope(memory.scope)
            if memory.id in self._foreign:
                raise not_allowed("the id is in use outside the key's scopes. Choose another.")
        if old := self.after.get(memory.id):
            record.key = old.key
            if old.memory.HasField("create_time") and not memory.HasField("create_time"):
                memory.create_time.CopyFrom(old.memory.create_time)
        self.after[memory.id] = record
        if self._peers:
            self._peers.add(record)

    def _put_among(self, peers: Peers, edit: Edit, record: Record) -> None:
        twin, alike = peers.compare(edit.index, record, self.after)
        if twin is not None:
            self._stand_ins[edit.id] = twin
            edit.id = twin
            self._plan.duplicates.append(edit.index)
            return
        self._stand_ins.pop(edit.id, None)
        self._put(record)
        self._add(
            Edge(from_id=edit.id, to_id=other, relation=edges.RELATED_TO, weight=similarity)
            for other, similarity in alike
        )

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
        self._put(Record(0, edits.patched(old, Memory(superseded_by=edit.id), {"superseded_by"})))
        self._put(Record(0, memory, edit.windows))
        self._add([Edge(from_id=edit.id, to_id=old.id, relation=edges.UPDATES, weight=1)])

    def _link(self, edge: Edge, unlinks: bool) -> None:
        if not unlinks:
            self._existing(edge.from_id)
            self._existing(edge.to_id)
        # Two duplicates may have become one memory.
        if edge.from_id != edge.to_id and edge.from_id in self.after and edge.to_id in self.after:
            self._add([edge], unlinks)

    def _add(self, added: Iterable[Edge], unlinks: bool = False) -> None:
        for edge in added:
            name = edge.from_id, edge.relation, edge.to_id
            self.edges[name] = None if unlinks else edge
            self._edges_of[edge.from_id].append(name)
            self._edges_of[edge.to_id].append(name)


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
