"""Upsert, Commit, Delete and Purge."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Generic, TypeVar

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import EVERYTHING
from memoryd_server.engine import changes, edits, matches
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.follower import Follower, Moved, changed_since
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.names import find_space, space_name
from memoryd_server.engine.plans import Plan
from memoryd_server.errors import invalid, over_limit
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store

R = TypeVar("R", pb.UpsertResponse, pb.CommitResponse)
M = TypeVar("M", pb.UpsertRequest, pb.CommitRequest)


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
        self, store: Store, follower: Follower, ledger: Ledger, embedding: Embedding
    ) -> None:
        self._store = store
        self._follower = follower
        self._ledger = ledger
        self._embedding = embedding

    def upsert(self, tenant: str, request: pb.UpsertRequest) -> Prepared[pb.UpsertResponse]:
        _check_count("memories", request.memories)

        def draft() -> Plan:
            plan = Plan("memories", request.skip_invalid)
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
            )

        return Prepared(partial(self._prepare, tenant, request, pb.UpsertResponse, draft, respond))

    def commit(self, tenant: str, request: pb.CommitRequest) -> pb.CommitResponse:
        _check_count("mutations", request.mutations)

        def draft() -> Plan:
            plan = Plan("mutations", skip_invalid=False)
            plan.add(_copy(request).mutations, edits.of_mutation, _id_of)
            return plan

        def respond(plan: Plan, revision: int) -> pb.CommitResponse:
            return pb.CommitResponse(ids=[edit.id for edit in plan.edits], revision=revision)

        prepare = partial(self._prepare, tenant, request, pb.CommitResponse, draft, respond)
        return Prepared(prepare).commit()

    def _prepare(
        self,
        tenant: str,
        request: pb.UpsertRequest | pb.CommitRequest,
        kind: type[R],
        draft: Callable[[], Plan],
        respond: Callable[[Plan, int], R],
    ) -> Callable[[], R]:
        name, claim = space_name(request.space), Claim.of(request, request.request_id)
        with self._store.read(tenant) as reader:
            if claim and (earlier := claim.answer(reader, kind)) is not None:
                return lambda: earlier
            space = reader.space(name)

        def stored(ids: Sequence[str]) -> list[Record]:
            if not (space and ids):
                return []
            with self._store.read(tenant) as reader:
                return list(reader.by_ids(space, ids))

        plan = draft()
        plan.settle(space, self._embedding, stored)

        def work(entry: Entry) -> R:
            changes.apply(entry, name, plan)
            return respond(plan, entry.revision)

        return partial(self._ledger.once, tenant, claim, kind, work)

    def delete(self, tenant: str, request: pb.DeleteRequest) -> pb.DeleteResponse:
        _check_count("ids", request.ids)
        claim = Claim.of(request, request.request_id)

        def work(entry: Entry) -> pb.DeleteResponse:
            count = 0
            if space := find_space(entry.writer, request.space):
                found = entry.writer.by_ids(space, list(set(request.ids)))
                count = changes.erase(entry, space, sorted(record.key for record in found))
            return pb.DeleteResponse(deleted_count=count, revision=entry.revision)

        return self._ledger.once(tenant, claim, pb.DeleteResponse, work)

    def purge(self, tenant: str, request: pb.PurgeRequest) -> pb.PurgeResponse:
        claim = Claim.of(request, "" if request.dry_run else request.request_id)
        selector = Selector(request.filter, time.time_ns())
        if selector.exact == EVERYTHING and not request.everything:
            raise invalid("filter", "selects the whole space. If that is meant, set everything.")
        with self._store.read(tenant) as reader:
            if claim and (earlier := claim.answer(reader, pb.PurgeResponse)) is not None:
                return earlier
            space = find_space(reader, request.space)
        keys: list[int] = []
        if space:
            with self._follower.select(space, selector.wide) as (selection, position):
                keys = selection.all()[0].tolist()

        def doomed(reader: Reader) -> tuple[Space | None, list[int]]:
            if space is None:
                if reader.space(space_name(request.space)):
                    raise Moved
                return None, []
            latest, changed = changed_since(reader, space, position)
            candidates = sorted({*keys, *changed})
            return latest, [r.key for r in matches.passing(reader, latest, selector, candidates)]

        def work(entry: Entry) -> pb.PurgeResponse:
            latest, keys = doomed(entry.writer)
            count = changes.erase(entry, latest, keys) if latest else 0
            return pb.PurgeResponse(deleted_count=count, revision=entry.revision)

        if not request.dry_run:
            return self._ledger.once(tenant, claim, pb.PurgeResponse, work)
        with self._store.read(tenant) as reader:
            count = len(doomed(reader)[1])
            return pb.PurgeResponse(deleted_count=count, revision=reader.revision())


def _copy(request: M) -> M:
    """A plan changes its memories, and may have to be made again."""
    copy = type(request)()
    copy.CopyFrom(request)
    return copy


def _id_of(mutation: pb.Mutation) -> str:
    return mutation.put.id or mutation.patch.memory.id or mutation.delete_id


def _check_count(field: str, items: Sequence[object]) -> None:
    if len(items) > limits.BATCH_ITEMS:
        raise over_limit(field, limits.BATCH_ITEMS, "items")
