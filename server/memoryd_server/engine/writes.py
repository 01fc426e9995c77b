"""Upsert, Commit, Link, Unlink, Delete and Purge."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar, cast

from google.protobuf.message import Message

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.graph_service_pb2 import LinkRequest, LinkResponse, UnlinkRequest, UnlinkResponse
from memoryd_server import limits, pacing
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.engine import changes, damage, edits, history, matches
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.erasures import Erasure
from memoryd_server.engine.follower import Follower, Moved
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.likeness import Likeness, Peers
from memoryd_server.engine.names import find_memory, find_space, space_name
from memoryd_server.engine.plans import Plan
from memoryd_server.engine.quota import Quota
from memoryd_server.errors import check_count, invalid
from memoryd_server.model import times, vectors
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Store

Request = pb.UpsertRequest | pb.CommitRequest | LinkRequest | UnlinkRequest
R = TypeVar("R", bound=Message)
M = TypeVar("M", bound=Request)
L = TypeVar("L", LinkResponse, UnlinkResponse)
E = TypeVar("E", pb.DeleteResponse, pb.PurgeResponse)

# So many are read in the transaction itself.
_FEW_IDS = 64


class Prepared(Generic[R]):
    """A write whose checks and embedding are done, so that the next can start on its own."""

    def __init__(self, prepare: Callable[[], Callable[[], R]]) -> None:
        self._prepare: Callable[[], Callable[[], R]] = prepare
        self._commit: Callable[[], R] | None = prepare()

    def commit(self) -> R:
        """An attempt uses up its preparation, so any later one prepares anew."""
        while True:
            commit, self._commit = self._commit or self._prepare(), None
            try:
                return commit()
            except changes.Reshaped:
                continue


class Writes:
    def __init__(
        self, store: Store, follower: Follower, ledger: Ledger, quota: Quota, embedding: Embedding
    ) -> None:
        self._store = store
        self._follower = follower
        self._ledger = ledger
        self._quota = quota
        self._embedding = embedding

    def upsert(self, caller: Caller, request: pb.UpsertRequest) -> Prepared[pb.UpsertResponse]:
        check_count("memories", len(request.memories), limits.BATCH_ITEMS)

        def draft() -> Plan:
            plan = Plan(caller, "memories", request.skip_invalid, request.first_index)
            plan.add(_copy(request).memories, edits.put, attrgetter("id"))
            return plan

        def respond(plan: Plan, revision: int) -> pb.UpsertResponse:
            ids = [""] * len(request.memories)
            for edit in plan.edits:
                ids[edit.index] = edit.id
            return pb.UpsertResponse(
                ids=ids,
                revision=revision,
                rejections=plan.rejections,
                request_id=request.request_id,
                duplicates=plan.duplicates,
            )

        return self._prepared(caller, request, pb.UpsertResponse, draft, respond)

    def commit(self, caller: Caller, request: pb.CommitRequest) -> pb.CommitResponse:
        check_count("mutations", len(request.mutations), limits.BATCH_ITEMS)

        def draft() -> Plan:
            plan = Plan(caller, "mutations", skip_invalid=False)
            make = partial(edits.of_mutation, partial(self._recall, caller, request.space))
            plan.add(_copy(request).mutations, make, edits.id_of)
            return plan

        def respond(plan: Plan, revision: int) -> pb.CommitResponse:
            return pb.CommitResponse(
                ids=[edit.id for edit in plan.edits],
                revision=revision,
                duplicates=plan.duplicates,
                revisions=plan.revisions,
            )

        return self._prepared(caller, request, pb.CommitResponse, draft, respond).commit()

    def link(self, caller: Caller, request: LinkRequest | UnlinkRequest, kind: type[L]) -> L:
        check_count("edges", len(request.edges), limits.BATCH_ITEMS)

        def draft() -> Plan:
            plan = Plan(caller, "edges", skip_invalid=False)
            make = partial(edits.link, isinstance(request, UnlinkRequest))
            plan.add(_copy(request).edges, make, attrgetter("from_id"))
            return plan

        def respond(_: Plan, revision: int) -> L:
            return kind(revision=revision)

        return self._prepared(caller, request, kind, draft, respond).commit()

    def _recall(self, caller: Caller, name: str, revert: pb.Revert) -> Record:
        now = time.time_ns()
        with self._store.read(caller.tenant) as reader:
            space, record = find_memory(caller, reader, name, revert.id, now)
            memory = history.numbered(reader, space, record, revert.version)
        caller.check_scope(memory.scope)
        if times.expired(memory, now):
            # Going back must not erase the memory.
            memory.ClearField("expire_time")
            if record.memory.HasField("expire_time"):
                memory.expire_time.CopyFrom(record.memory.expire_time)
        if memory.vector_model not in ("", space.model) or (
            space.inherited and not memory.vector_model
        ):
            # It is from before a reembed.
            vectors.clear(memory)
        return Record(record.key, memory)

    def _prepared(
        self,
        caller: Caller,
        request: Request,
        kind: type[R],
        draft: Callable[[], Plan],
        respond: Callable[[Plan, int], R],
    ) -> Prepared[R]:
        name, claim = space_name(request.space), Claim.of(caller, request, request.request_id)
        likeness = None if isinstance(request, LinkRequest | UnlinkRequest) else Likeness(request)

        def prepare() -> Callable[[], R]:
            with self._store.read(caller.tenant) as reader:
                if claim and (earlier := claim.answer(reader, kind)) is not None:
                    return lambda: earlier
                space = reader.space(name)
            plan, peers = draft(), None
            plan.settle(space, self._embedding, partial(self._stored, space))
            if likeness and likeness.asked:
                peers = Peers(caller, likeness, self._store, self._follower, space, plan.edits)

            def work(entry: Entry) -> R:
                changes.apply(entry, name, plan, peers)
                self._quota.check_write(entry.writer)
                return respond(plan, entry.revision)

            write = partial(self._ledger.once, caller, claim, kind, work)
            return partial(peers.around, write) if peers else write

        return Prepared(prepare)

    def _stored(self, space: Space | None, ids: Sequence[str]) -> list[Record]:
        if not (space and ids):
            return []
        with self._store.read(space.tenant) as reader:
            return list(reader.by_ids(space, ids, salvage=True))

    def delete(self, caller: Caller, request: pb.DeleteRequest) -> pb.DeleteResponse:
        check_count("ids", len(request.ids), limits.BATCH_ITEMS)
        claim = Claim.of(caller, request, request.request_id)
        ids = set(request.ids)

        def chosen(records: Iterable[Record]) -> Iterator[Record]:
            return (record for record in caller.own(records) if record.memory.id in ids)

        if len(ids) > _FEW_IDS:
            with self._store.read(caller.tenant) as reader:
                if claim and (earlier := claim.answer(reader, pb.DeleteResponse)) is not None:
                    return earlier
                space = find_space(reader, request.space)
            if space:
                erasure = Erasure(space, chosen)
                erasure.gather(
                    self._store, list(ids), lambda r, *asked: r.by_ids(*asked, salvage=True)
                )
                return self._carry_out(caller, claim, pb.DeleteResponse, erasure)

        def work(entry: Entry) -> pb.DeleteResponse:
            count = 0
            if space := find_space(entry.writer, request.space):
                found = chosen(entry.writer.by_ids(space, list(ids), salvage=True))
                count = changes.erase(entry, space, sorted(record.key for record in found))
            return pb.DeleteResponse(deleted_count=count, revision=entry.revision)

        return self._ledger.once(caller, claim, pb.DeleteResponse, work)

    def purge(self, caller: Caller, request: pb.PurgeRequest) -> pb.PurgeResponse:
        claim = Claim.of(caller, request, "" if request.dry_run else request.request_id)
        selector = Selector(caller, request.filter, time.time_ns())
        if selector.asked == EVERYTHING and not request.everything:
            raise invalid("filter", "selects the whole space. If that is meant, set everything.")
        with self._store.read(caller.tenant) as reader:
            if claim and (earlier := claim.answer(reader, pb.PurgeResponse)) is not None:
                return earlier
            space = find_space(reader, request.space)
            revision = reader.revision()
        if space is None:

            def nothing(entry: Entry) -> pb.PurgeResponse:
                if entry.writer.space(space_name(request.space)):
                    raise Moved
                return pb.PurgeResponse(revision=entry.revision)

            if request.dry_run:
                return pb.PurgeResponse(revision=revision)
            return self._ledger.once(caller, claim, pb.PurgeResponse, nothing)

        with self._follower.select(space, selector.wide) as selection:
            keys = sorted(selection.all()[0].tolist())
        erasure = Erasure(space, partial(matches.checked, selector))
        erasure.gather(self._store, keys, lambda r, *asked: r.by_keys(*asked, salvage=True))
        doubtful = {*erasure.damaged, *damage.indexed(self._follower, space)}
        if not damage.negates(selector.asked):
            doubtful.difference_update(erasure.doomed)
        if found := damage.suspects(self._store, self._follower, space, selector, doubtful):
            raise damage.undecided(caller, found)
        if not request.dry_run:
            return self._carry_out(caller, claim, pb.PurgeResponse, erasure)
        with self._store.read(caller.tenant) as reader:
            erasure.catch_up(reader)
            return pb.PurgeResponse(deleted_count=len(erasure.doomed), revision=reader.revision())

    def _carry_out(self, caller: Caller, claim: Claim | None, kind: type[E], erasure: Erasure) -> E:
        def work(entry: Entry) -> E:
            erasure.catch_up(entry.writer)
            return kind(deleted_count=changes.purge(entry, erasure), revision=entry.revision)

        return self._ledger.once(caller, claim, kind, work)


def _copy(request: M) -> M:
    """A plan changes its memories, and may have to be made again."""
    pacing.give_way()
    return cast(M, request.FromString(request.SerializeToString()))
