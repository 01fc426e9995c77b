"""The handlers of the contract's services. Each hands its request to the engine."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import TypeVar

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1 import snapshot_service_pb2 as snapshot
from memoryd.v1.error_pb2 import Rejection
from memoryd_server.engine import Engine
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Call

T = TypeVar("T")


def _one_ahead(items: Iterator[T], executor: Executor) -> Iterator[T]:
    """Fetches the next item on another thread while this one is dealt with."""
    coming = executor.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = executor.submit(next, items, None)
        yield item


class MemoryService:
    def __init__(self, engine: Engine, read_ahead: Executor) -> None:
        self._engine = engine
        self._read_ahead = read_ahead

    def Upsert(
        self, requests: Iterator[pb.UpsertRequest], call: Call
    ) -> Iterator[pb.UpsertResponse]:
        prepare = partial(self._engine.writes.upsert, call.tenant)
        batches = (call.attempt(partial(prepare, request)) for request in requests)
        for batch in _one_ahead(batches, self._read_ahead):
            yield call.attempt(batch.commit)

    def Commit(self, request: pb.CommitRequest, call: Call) -> pb.CommitResponse:
        return self._engine.writes.commit(call.tenant, request)

    def Get(self, request: pb.GetRequest, call: Call) -> Iterator[pb.GetResponse]:
        return self._engine.reads.get(call.tenant, request)

    def List(self, request: pb.ListRequest, call: Call) -> pb.ListResponse:
        return self._engine.listing.page(call.tenant, request)

    def Search(self, request: pb.SearchRequest, call: Call) -> list[pb.SearchResponse]:
        return self._engine.search.pages(call.tenant, request)

    def SearchMany(
        self, requests: Iterator[pb.SearchManyRequest], call: Call
    ) -> Iterator[pb.SearchManyResponse]:
        for index, request in enumerate(requests):
            try:
                pages = call.attempt(partial(self.Search, request.search, call))
            except Failure as failure:
                rejection = Rejection(index=index, reason=failure.reason, message=failure.message)
                yield pb.SearchManyResponse(index=index, rejection=rejection)
                continue
            for page in pages:
                yield pb.SearchManyResponse(index=index, page=page, more=page is not pages[-1])

    def Delete(self, request: pb.DeleteRequest, call: Call) -> pb.DeleteResponse:
        return self._engine.writes.delete(call.tenant, request)

    def Purge(self, request: pb.PurgeRequest, call: Call) -> pb.PurgeResponse:
        return self._engine.writes.purge(call.tenant, request)

    def Describe(self, request: pb.DescribeRequest, call: Call) -> pb.DescribeResponse:
        return self._engine.reads.describe(call.tenant, request)

    def ListScopes(self, request: pb.ListScopesRequest, call: Call) -> pb.ListScopesResponse:
        return self._engine.tallies.scopes(call.tenant, request)

    def ListTags(self, request: pb.ListTagsRequest, call: Call) -> pb.ListTagsResponse:
        return self._engine.tallies.tags(call.tenant, request)


class AdminService:
    def __init__(self, engine: Engine) -> None:
        self._spaces = engine.spaces
        self._verification = engine.verification

    def CreateSpace(
        self, request: admin.CreateSpaceRequest, call: Call
    ) -> admin.CreateSpaceResponse:
        return self._spaces.create(call.tenant, request)

    def ListSpaces(self, request: admin.ListSpacesRequest, call: Call) -> admin.ListSpacesResponse:
        return self._spaces.page(call.tenant, request)

    def DropSpace(self, request: admin.DropSpaceRequest, call: Call) -> admin.DropSpaceResponse:
        return self._spaces.drop(call.tenant, request)

    def VerifyIndex(
        self, request: admin.VerifyIndexRequest, call: Call
    ) -> admin.VerifyIndexResponse:
        return self._verification.verify(call.tenant, request, call.context.is_active)


class SnapshotService:
    def __init__(self, engine: Engine) -> None:
        self._snapshots = engine.snapshots

    def Save(self, request: snapshot.SaveRequest, call: Call) -> Iterator[snapshot.SaveResponse]:
        return self._snapshots.save(call.tenant)

    def Restore(
        self, requests: Iterator[snapshot.RestoreRequest], call: Call
    ) -> snapshot.RestoreResponse:
        with self._snapshots.receive(requests) as (file, replace):
            restore = partial(self._snapshots.restore, call.tenant, file, replace)
            response: snapshot.RestoreResponse = call.attempt(restore)
            return response
