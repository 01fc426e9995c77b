"""The handlers of the contract's services. Each hands its request to the engine."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import chain, pairwise
from typing import TypeVar

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import artifact_service_pb2 as artifact
from memoryd.v1 import graph_service_pb2 as graph
from memoryd.v1 import history_service_pb2 as history
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1 import operator_service_pb2 as operator
from memoryd.v1 import snapshot_service_pb2 as snapshot
from memoryd.v1 import upkeep_service_pb2 as upkeep
from memoryd.v1 import usage_service_pb2 as usage
from memoryd.v1.error_pb2 import Rejection
from memoryd_server import pacing
from memoryd_server.engine import Engine
from memoryd_server.engine.feeds import Subscription
from memoryd_server.errors import Failure
from memoryd_server.interceptors.calls import Call
from memoryd_server.metrics import Metrics

T = TypeVar("T")


def _one_ahead(items: Iterator[T], executor: Executor) -> Iterator[T]:
    """Fetches the next item on another thread while this one is dealt with, if there is room."""
    item = next(items, None)
    while item is not None:
        # Popped, as a future that this frame held would form a cycle with its own exception.
        coming = [] if pacing.crowded() else [executor.submit(next, items, None)]
        yield item
        item = coming.pop().result() if coming else next(items, None)


class Service:
    def __init__(self, engine: Engine, metrics: Metrics, read_ahead: Executor) -> None:
        self._metrics = metrics
        self._engine = engine
        self._read_ahead = read_ahead


class MemoryService(Service):
    def Upsert(
        self, requests: Iterator[pb.UpsertRequest], call: Call
    ) -> Iterator[pb.UpsertResponse]:
        prepare = partial(self._engine.writes.upsert, call.caller)
        batches = (call.attempt(partial(prepare, request)) for request in requests)
        for batch in _one_ahead(batches, self._read_ahead):
            yield call.attempt(batch.commit)

    def Commit(self, request: pb.CommitRequest, call: Call) -> pb.CommitResponse:
        return self._engine.writes.commit(call.caller, request)

    def Get(self, request: pb.GetRequest, call: Call) -> Iterator[pb.GetResponse]:
        return self._engine.reads.get(call.caller, request)

    def List(self, request: pb.ListRequest, call: Call) -> pb.ListResponse:
        return self._engine.listing.page(call.caller, request)

    def Search(self, request: pb.SearchRequest, call: Call) -> Iterable[pb.SearchResponse]:
        return self._engine.search.pages(call.caller, request)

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
            for page, following in pairwise(chain(pages, [None])):
                yield pb.SearchManyResponse(index=index, page=page, more=following is not None)

    def Delete(self, request: pb.DeleteRequest, call: Call) -> pb.DeleteResponse:
        return self._engine.writes.delete(call.caller, request)

    def Purge(self, request: pb.PurgeRequest, call: Call) -> pb.PurgeResponse:
        return self._engine.writes.purge(call.caller, request)

    def Describe(self, request: pb.DescribeRequest, call: Call) -> pb.DescribeResponse:
        return self._engine.reads.describe(call.caller, request)

    def ListScopes(self, request: pb.ListScopesRequest, call: Call) -> pb.ListScopesResponse:
        return self._engine.tallies.scopes(call.caller, request)

    def ListTags(self, request: pb.ListTagsRequest, call: Call) -> pb.ListTagsResponse:
        return self._engine.tallies.tags(call.caller, request)


class AdminService(Service):
    def CreateSpace(
        self, request: admin.CreateSpaceRequest, call: Call
    ) -> admin.CreateSpaceResponse:
        return self._engine.spaces.create(call.caller, request)

    def ListSpaces(self, request: admin.ListSpacesRequest, call: Call) -> admin.ListSpacesResponse:
        return self._engine.spaces.page(call.caller, request)

    def DropSpace(self, request: admin.DropSpaceRequest, call: Call) -> admin.DropSpaceResponse:
        return self._engine.spaces.drop(call.caller, request)

    def VerifyIndex(
        self, request: admin.VerifyIndexRequest, call: Call
    ) -> admin.VerifyIndexResponse:
        return self._engine.verification.verify(call.caller, request)


class SnapshotService(Service):
    def Save(self, request: snapshot.SaveRequest, call: Call) -> Iterator[snapshot.SaveResponse]:
        return self._engine.snapshots.save(call.caller)

    def Restore(
        self, requests: Iterator[snapshot.RestoreRequest], call: Call
    ) -> snapshot.RestoreResponse:
        with self._engine.snapshots.receive(requests) as (file, replace):
            restore = partial(self._engine.snapshots.restore, call.caller, file, replace)
            response: snapshot.RestoreResponse = call.attempt(restore)
            return response


class HistoryService(Service):
    def ListVersions(
        self, request: history.ListVersionsRequest, call: Call
    ) -> history.ListVersionsResponse:
        return self._engine.history.page(call.caller, request)

    def Watch(
        self, request: history.WatchRequest, call: Call
    ) -> Iterator[history.WatchResponse | Subscription]:
        return self._engine.watches.follow(call.caller, request)


class GraphService(Service):
    def Link(self, request: graph.LinkRequest, call: Call) -> graph.LinkResponse:
        return self._engine.writes.link(call.caller, request, graph.LinkResponse)

    def Unlink(self, request: graph.UnlinkRequest, call: Call) -> graph.UnlinkResponse:
        return self._engine.writes.link(call.caller, request, graph.UnlinkResponse)

    def ListEdges(
        self, request: graph.ListEdgesRequest, call: Call
    ) -> Iterator[graph.ListEdgesResponse]:
        return self._engine.graph.edges(call.caller, request)

    def Traverse(
        self, request: graph.TraverseRequest, call: Call
    ) -> Iterator[graph.TraverseResponse]:
        return self._engine.graph.traverse(call.caller, request)


class UsageService(Service):
    def Touch(self, request: usage.TouchRequest, call: Call) -> usage.TouchResponse:
        return self._engine.usage.touch(call.caller, request)

    def AddFeedback(
        self, request: usage.AddFeedbackRequest, call: Call
    ) -> usage.AddFeedbackResponse:
        return self._engine.usage.add_feedback(call.caller, request)

    def ListFeedback(
        self, request: usage.ListFeedbackRequest, call: Call
    ) -> usage.ListFeedbackResponse:
        return self._engine.usage.feedback(call.caller, request)


class UpkeepService(Service):
    def SetPolicy(self, request: upkeep.SetPolicyRequest, call: Call) -> upkeep.SetPolicyResponse:
        return self._engine.upkeep.set_policy(call.caller, request)

    def GetPolicy(self, request: upkeep.GetPolicyRequest, call: Call) -> upkeep.GetPolicyResponse:
        return self._engine.upkeep.policy(call.caller, request)

    def RunUpkeep(
        self, request: upkeep.RunUpkeepRequest, call: Call
    ) -> Iterator[upkeep.RunUpkeepResponse]:
        return self._engine.upkeep.run(call.caller.tenant, request)


class ArtifactService(Service):
    def Upload(
        self, requests: Iterator[artifact.UploadRequest], call: Call
    ) -> artifact.UploadResponse:
        with self._engine.artifacts.receive(call.caller, requests) as keep:
            response: artifact.UploadResponse = call.attempt(keep)
            return response

    def Download(
        self, request: artifact.DownloadRequest, call: Call
    ) -> Iterator[artifact.DownloadResponse]:
        return self._engine.artifacts.download(call.caller, request)

    def ListArtifacts(
        self, request: artifact.ListArtifactsRequest, call: Call
    ) -> artifact.ListArtifactsResponse:
        return self._engine.artifacts.page(call.caller, request)

    def DeleteArtifacts(
        self, request: artifact.DeleteArtifactsRequest, call: Call
    ) -> artifact.DeleteArtifactsResponse:
        return self._engine.artifacts.delete(call.caller, request)


class OperatorService(Service):
    def ListTenants(
        self, request: operator.ListTenantsRequest, call: Call
    ) -> operator.ListTenantsResponse:
        return self._engine.tenants.page(call.key.tenants, request)

    def EraseTenant(
        self, request: operator.EraseTenantRequest, call: Call
    ) -> operator.EraseTenantResponse:
        return self._engine.tenants.erase(call.caller, request)

    def GetStatus(
        self, request: operator.GetStatusRequest, call: Call
    ) -> operator.GetStatusResponse:
        return self._metrics.status()
