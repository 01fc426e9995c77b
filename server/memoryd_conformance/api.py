"""Short ways to call the generated stubs, as a stock client with default limits does."""

import copy
import json
import math
from contextlib import contextmanager
from datetime import datetime

import grpc
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc import error_details_pb2, status_pb2

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import artifact_service_pb2 as artifact
from memoryd.v1 import graph_service_pb2 as graph
from memoryd.v1 import history_service_pb2 as history
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1 import operator_service_pb2 as operator
from memoryd.v1 import snapshot_service_pb2 as snapshot
from memoryd.v1 import upkeep_service_pb2 as upkeep
from memoryd.v1 import usage_service_pb2 as usage
from memoryd.v1.admin_service_pb2_grpc import AdminServiceStub
from memoryd.v1.artifact_service_pb2_grpc import ArtifactServiceStub
from memoryd.v1.graph_service_pb2_grpc import GraphServiceStub
from memoryd.v1.history_service_pb2_grpc import HistoryServiceStub
from memoryd.v1.memory_pb2 import Condition, Edge, Filter, Memory, Scalar, ScalarList
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub
from memoryd.v1.operator_service_pb2_grpc import OperatorServiceStub
from memoryd.v1.snapshot_service_pb2_grpc import SnapshotServiceStub
from memoryd.v1.upkeep_service_pb2_grpc import UpkeepServiceStub
from memoryd.v1.usage_service_pb2_grpc import UsageServiceStub
from memoryd_conformance.watching import Watch

VECTOR, KEYWORD, HYBRID = pb.SEARCH_MODE_VECTOR, pb.SEARCH_MODE_KEYWORD, pb.SEARCH_MODE_HYBRID


def memory(id="", content="text", vector=(1, 0), metadata=None, **fields):
    """It has its own vector unless that is None, so that most tests need no model."""
    if metadata is not None:
        fields["metadata_json"] = json.dumps(metadata)
    return Memory(id=id, content=content, vector=vector, **fields)


def text(id, content, **fields):
    return memory(id, content, vector=None, **fields)


def towards(degrees):
    """A unit vector. Two have the cosine of the angle between them."""
    return [math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]


def at(seconds, nanos=0):
    return Timestamp(seconds=int(seconds), nanos=nanos)


def scalar(value):
    if value is None:
        return Scalar(null_value=0)
    kinds = {bool: "flag", int: "integer", float: "number", str: "text"}
    return Scalar(
        **{"time" if isinstance(value, Timestamp | datetime) else kinds[type(value)]: value}
    )


def where(field, **tests):
    """Such as where("metadata.n", gte=3, lt=5)."""

    def operand(test, value):
        if test == "one_of":
            return ScalarList(values=map(scalar, value))
        return value if test == "exists" else scalar(value)

    return Filter(where=[Condition(field=field, **{t: operand(t, v)}) for t, v in tests.items()])


def put(memory, **fields):
    return pb.Mutation(put=memory, **fields)


def patch(id, expected_revision=None, **fields):
    change = pb.Patch(memory=Memory(id=id, **fields), update_mask={"paths": list(fields)})
    return pb.Mutation(patch=change, expected_revision=expected_revision)


def delete(id, **fields):
    return pb.Mutation(delete_id=id, **fields)


def forget(id, **fields):
    return pb.Mutation(forget_id=id, **fields)


def recover(id, **fields):
    return pb.Mutation(recover_id=id, **fields)


def supersede(id, memory, **fields):
    return pb.Mutation(supersede={"id": id, "memory": memory}, **fields)


def revert(id, version, **fields):
    return pb.Mutation(revert={"id": id, "version": version}, **fields)


def edge(from_id, to_id, relation="related_to", weight=1):
    return Edge(from_id=from_id, to_id=to_id, relation=relation, weight=weight)


def link(*parts, **fields):
    return pb.Mutation(link=edge(*parts), **fields)


def unlink(*parts, **fields):
    return pb.Mutation(unlink=edge(*parts), **fields)


def ids(items):
    return [item.memory.id if isinstance(item, pb.Hit | graph.Node) else item.id for item in items]


def details(error):
    """The ErrorInfo and the RetryInfo of a failed call."""
    status = status_pb2.Status.FromString(
        dict(error.trailing_metadata())["grpc-status-details-bin"]
    )
    info, advice = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for detail in status.details:
        assert detail.Unpack(info) or detail.Unpack(advice)
    return info, advice


def outcome(call):
    """The call's result, or the name of its status code."""
    try:
        return call()
    except grpc.RpcError as error:
        return error.code().name


@contextmanager
def refused(reason, *words, code="INVALID_ARGUMENT"):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    error = caught.value
    assert (error.code().name, details(error)[0].reason) == (code, reason), error.details()
    assert dict(error.trailing_metadata())["x-error-reason"] == reason
    for word in words:
        assert word in error.details()


class Api:
    def __init__(self, channel, tenant):
        self.channel, self.tenant = channel, tenant
        self.memories = MemoryServiceStub(channel)
        self.admin = AdminServiceStub(channel)
        self.snapshots = SnapshotServiceStub(channel)
        self.history = HistoryServiceStub(channel)
        self.graph = GraphServiceStub(channel)
        self.usage = UsageServiceStub(channel)
        self.upkeep = UpkeepServiceStub(channel)
        self.files = ArtifactServiceStub(channel)
        self.operator = OperatorServiceStub(channel)
        self.options = {
            "metadata": [("x-tenant-id", tenant)],
            "timeout": 120,
            "wait_for_ready": True,
        }

    def as_user(self, user):
        other = copy.copy(self)
        headers = dict(self.options["metadata"]) | {"x-user-id": user}
        other.options = {**self.options, "metadata": list(headers.items())}
        return other

    def with_key(self, token):
        other = copy.copy(self)
        metadata = [("x-tenant-id", self.tenant), ("authorization", f"Bearer {token}")]
        other.options = {**self.options, "metadata": metadata}
        return other

    def revision(self):
        return self.delete().revision

    def stream(self, requests):
        return self.memories.Upsert(iter(requests), **self.options)

    def upsert(self, *memories, **fields):
        (response,) = self.stream([pb.UpsertRequest(memories=memories, **fields)])
        return response

    def commit(self, *mutations, **fields):
        return self.memories.Commit(pb.CommitRequest(mutations=mutations, **fields), **self.options)

    def get(self, *ids, **fields):
        pages = self.memories.Get(pb.GetRequest(ids=ids, **fields), **self.options)
        return [memory for page in pages for memory in page.memories]

    def page(self, filter=None, **fields):
        return self.memories.List(pb.ListRequest(filter=filter, **fields), **self.options)

    def list(self, filter=None, **fields):
        return self._all(self.memories.List, pb.ListRequest(filter=filter, **fields), "memories")

    def _all(self, call, request, items):
        found = []
        while True:
            page = call(request, **self.options)
            found += getattr(page, items)
            if not page.next_page_token:
                return found
            request.page_token = page.next_page_token

    def search_pages(self, query="", **fields):
        return list(self.memories.Search(pb.SearchRequest(query=query, **fields), **self.options))

    def search(self, query="", **fields):
        return [hit for page in self.search_pages(query, **fields) for hit in page.hits]

    def delete(self, *ids, **fields):
        return self.memories.Delete(pb.DeleteRequest(ids=ids, **fields), **self.options)

    def purge(self, filter=None, **fields):
        return self.memories.Purge(pb.PurgeRequest(filter=filter, **fields), **self.options)

    def describe(self, filter=None, **fields):
        return self.memories.Describe(pb.DescribeRequest(filter=filter, **fields), **self.options)

    def count(self, filter=None, **fields):
        return self.describe(filter, **fields).count

    def scopes(self, scope="", **fields):
        request = pb.ListScopesRequest(scope=scope, **fields)
        return [(s.scope, s.count) for s in self._all(self.memories.ListScopes, request, "scopes")]

    def tags(self, scope="", **fields):
        request = pb.ListTagsRequest(scope=scope, **fields)
        return [(t.tag, t.count) for t in self._all(self.memories.ListTags, request, "tags")]

    def create_space(self, space, **fields):
        request = admin.CreateSpaceRequest(space=space, **fields)
        return self.admin.CreateSpace(request, **self.options).space

    def spaces(self, **fields):
        return self._all(self.admin.ListSpaces, admin.ListSpacesRequest(**fields), "spaces")

    def drop_space(self, space, **fields):
        return self.admin.DropSpace(admin.DropSpaceRequest(space=space, **fields), **self.options)

    def versions(self, id, **fields):
        request = history.ListVersionsRequest(id=id, **fields)
        return self._all(self.history.ListVersions, request, "versions")

    def watch(self, filter=None, **fields):
        return Watch(
            self.history.Watch(history.WatchRequest(filter=filter, **fields), **self.options)
        )

    def link(self, *edges, **fields):
        return self.graph.Link(graph.LinkRequest(edges=edges, **fields), **self.options)

    def unlink(self, *edges, **fields):
        return self.graph.Unlink(graph.UnlinkRequest(edges=edges, **fields), **self.options)

    def edges(self, *ids, **fields):
        """All of the space's, if there are no ids."""
        request = graph.ListEdgesRequest(ids=ids, **{"everything": not ids, **fields})
        return [e for page in self.graph.ListEdges(request, **self.options) for e in page.edges]

    def traverse_pages(self, *ids, **fields):
        return list(self.graph.Traverse(graph.TraverseRequest(ids=ids, **fields), **self.options))

    def traverse(self, *ids, **fields):
        return [node for page in self.traverse_pages(*ids, **fields) for node in page.nodes]

    def touch(self, *ids, **fields):
        return self.usage.Touch(usage.TouchRequest(ids=ids, **fields), **self.options).touched_count

    def rate(self, id, success=True, *, space="", request_id="", **feedback):
        request = usage.AddFeedbackRequest(
            space=space, id=id, feedback={"success": success, **feedback}, request_id=request_id
        )
        return self.usage.AddFeedback(request, **self.options)

    def feedback(self, id, **fields):
        request = usage.ListFeedbackRequest(id=id, **fields)
        return self._all(self.usage.ListFeedback, request, "feedback")

    def set_policy(self, space="", request_id="", **policy):
        request = upkeep.SetPolicyRequest(space=space, policy=policy, request_id=request_id)
        return self.upkeep.SetPolicy(request, **self.options)

    def policy(self, space=""):
        return self.upkeep.GetPolicy(upkeep.GetPolicyRequest(space=space), **self.options).policy

    def run_upkeep(self, **fields):
        """The parts, added up."""
        total = upkeep.RunUpkeepResponse()
        for part in self.upkeep.RunUpkeep(upkeep.RunUpkeepRequest(**fields), **self.options):
            total.checked_count += part.checked_count
            total.decayed_count += part.decayed_count
            total.pruned_ids.extend(part.pruned_ids)
            total.merges.extend(part.merges)
        return total

    def upload(self, key, data=b"bytes", *, space="", chunk=1 << 20, **fields):
        parts = [
            artifact.UploadRequest(
                space=space, artifact={"key": key, **fields}, chunk=data[:chunk]
            ),
            *(
                artifact.UploadRequest(chunk=data[i : i + chunk])
                for i in range(chunk, len(data), chunk)
            ),
        ]
        return self.files.Upload(iter(parts), **self.options).artifact

    def download_parts(self, key, **fields):
        return self.files.Download(artifact.DownloadRequest(key=key, **fields), **self.options)

    def download(self, key, **fields):
        return b"".join(part.chunk for part in self.download_parts(key, **fields))

    def artifacts(self, prefix="", **fields):
        request = artifact.ListArtifactsRequest(prefix=prefix, **fields)
        return self._all(self.files.ListArtifacts, request, "artifacts")

    def delete_artifacts(self, *keys, **fields):
        request = artifact.DeleteArtifactsRequest(keys=keys, **fields)
        return self.files.DeleteArtifacts(request, **self.options).deleted_count

    def tenants(self, **fields):
        request = operator.ListTenantsRequest(**fields)
        return {t.name: t for t in self._all(self.operator.ListTenants, request, "tenants")}

    def erase_tenant(self, confirm=None):
        request = operator.EraseTenantRequest(confirm_tenant=confirm or self.tenant)
        return self.operator.EraseTenant(request, **self.options)

    def status(self):
        return self.operator.GetStatus(operator.GetStatusRequest(), **self.options)

    def save_with_token(self):
        parts = list(self.snapshots.Save(snapshot.SaveRequest(), **self.options))
        return b"".join(part.chunk for part in parts), parts[0].watch_token

    def save(self):
        return self.save_with_token()[0]

    def restore(self, data, replace=False, chunk=1 << 20):
        parts = [
            snapshot.RestoreRequest(chunk=data[i : i + chunk], replace=replace)
            for i in range(0, len(data), chunk)
        ]
        return self.snapshots.Restore(iter(parts), **self.options)

    def everything(self, space=""):
        """All that a space holds, but for revisions: what a copy keeps, and bad input leaves."""
        memories = self.export(space)
        versions = [
            v for id in ids(memories) for v in self.versions(id, space=space, with_vectors=True)
        ]
        for version in versions:
            version.revision = 0
        return {
            "memories": memories,
            "versions": versions,
            "feedback": [self.feedback(id, space=space) for id in ids(memories)],
            "edges": self.edges(space=space),
            "policy": self.policy(space),
            "artifacts": [
                (a, self.download(a.key, space=space)) for a in self.artifacts(space=space)
            ],
        }

    @contextmanager
    def unchanged(self):
        before = self.everything(), self.spaces(), self.revision()
        yield
        assert (self.everything(), self.spaces(), self.revision()) == before

    def export(self, space=""):
        """Everything that a copy must keep, which leaves out revisions."""
        memories = self.list(space=space, with_vectors=True, page_size=1000)
        for memory in memories:
            memory.revision = 0
        return memories
