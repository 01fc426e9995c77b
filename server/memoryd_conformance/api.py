"""Short ways to call the generated stubs, as a stock client with default limits does."""

import json
from contextlib import contextmanager
from datetime import datetime

import grpc
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc import error_details_pb2, status_pb2

from memoryd.v1 import admin_service_pb2 as admin
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1 import snapshot_service_pb2 as snapshot
from memoryd.v1.admin_service_pb2_grpc import AdminServiceStub
from memoryd.v1.memory_pb2 import Condition, Filter, Memory, Scalar, ScalarList
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub
from memoryd.v1.snapshot_service_pb2_grpc import SnapshotServiceStub

VECTOR, KEYWORD, HYBRID = pb.SEARCH_MODE_VECTOR, pb.SEARCH_MODE_KEYWORD, pb.SEARCH_MODE_HYBRID


def memory(id="", content="text", vector=(1, 0), metadata=None, **fields):
    """It has its own vector unless that is None, so that most tests need no model."""
    if metadata is not None:
        fields["metadata_json"] = json.dumps(metadata)
    return Memory(id=id, content=content, vector=vector, **fields)


def text(id, content, **fields):
    return memory(id, content, vector=None, **fields)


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


def ids(items):
    return [item.memory.id if isinstance(item, pb.Hit) else item.id for item in items]


def details(error):
    """The ErrorInfo and the RetryInfo of a failed call."""
    status = status_pb2.Status.FromString(
        dict(error.trailing_metadata())["grpc-status-details-bin"]
    )
    info, advice = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for detail in status.details:
        assert detail.Unpack(info) or detail.Unpack(advice)
    return info, advice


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
        self.tenant = tenant
        self.memories = MemoryServiceStub(channel)
        self.admin = AdminServiceStub(channel)
        self.snapshots = SnapshotServiceStub(channel)
        self.options = {
            "metadata": [("x-tenant-id", tenant)],
            "timeout": 120,
            "wait_for_ready": True,
        }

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

    def save(self):
        parts = self.snapshots.Save(snapshot.SaveRequest(), **self.options)
        return b"".join(part.chunk for part in parts)

    def restore(self, data, replace=False, chunk=1 << 20):
        parts = [
            snapshot.RestoreRequest(chunk=data[i : i + chunk], replace=replace)
            for i in range(0, len(data), chunk)
        ]
        return self.snapshots.Restore(iter(parts), **self.options)

    def export(self, space=""):
        """Everything that a copy must keep, which leaves out revisions."""
        memories = self.list(space=space, with_vectors=True, page_size=1000)
        for memory in memories:
            memory.revision = 0
        return memories
