"""Each interceptor, on each of the four call shapes."""

import gc
import queue
import threading

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from memoryd.v1 import error_pb2
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import Api, details, ids, memory, put, refused
from memoryd_server import limits
from memoryd_server.errors import Unavailable
from memoryd_server.interceptors.calls import Call
from memoryd_server.interceptors.statuses import CODES
from support.waiting import eventually

SHAPES = {
    "unary": lambda api: api.count(),
    "response stream": lambda api: api.get("a"),
    "request stream": lambda api: api.restore(api.saved, replace=True),
    "both streams": lambda api: api.upsert(memory("a")),
}


@pytest.fixture(params=SHAPES)
def call(request, api):
    api.saved = api.save()
    return lambda: SHAPES[request.param](api)


@pytest.fixture
def faults(server, api, monkeypatch):
    """Errors put in the list are raised by this tenant's next transactions."""
    waiting, store = [], server.engine.store

    def failing(real):
        def method(tenant, *arguments):
            if tenant == api.tenant and waiting and "call" in threading.current_thread().name:
                raise waiting.pop()
            return real(tenant, *arguments)

        return method

    monkeypatch.setattr(store, "read", failing(store.read))
    monkeypatch.setattr(store, "write", failing(store.write))
    return waiting


def test_a_passing_fault_is_retried(call, faults):
    faults += [Unavailable("busy"), Unavailable("busy")]
    call()
    assert faults == []


def test_a_lasting_fault_is_unavailable_with_advice(call, faults):
    faults += [Unavailable("the store is down")] * 50
    with pytest.raises(grpc.RpcError) as caught:
        call()
    info, advice = details(caught.value)
    assert (caught.value.code().name, info.reason) == ("UNAVAILABLE", "BACKEND_UNAVAILABLE")
    assert advice.retry_delay.seconds == 1


def test_a_faults_own_text_stays_on_the_server(call, faults):
    faults.append(RuntimeError("password=hunter2"))
    with pytest.raises(grpc.RpcError) as caught:
        call()
    assert caught.value.code() == grpc.StatusCode.INTERNAL
    assert "hunter2" not in repr((caught.value.details(), caught.value.trailing_metadata()))


@pytest.mark.parametrize("header", [[""], ["x" * 257], ["a", "b"]])
def test_a_bad_tenant_header_is_refused(call, api, header):
    api.options["metadata"] = [("x-tenant-id", value) for value in header]
    with refused("INVALID_FIELD", "x-tenant-id"):
        call()


@pytest.mark.parametrize(
    ("header", "reason"), [(["x" * 257], "LIMIT_EXCEEDED"), (["a", "b"], "INVALID_FIELD")]
)
def test_a_bad_user_header_is_refused(call, api, header, reason):
    api.options["metadata"] += [("x-user-id", value) for value in header]
    with refused(reason, "x-user-id"):
        call()


def test_a_write_that_may_have_landed_is_repeated_only_with_a_request_id(api, server, monkeypatch):
    real, lost = server.engine.store.write, []

    def write(tenant, work):
        result = real(tenant, work)
        if tenant == api.tenant and lost:
            raise Unavailable(lost.pop(), maybe_applied=True)
        return result

    monkeypatch.setattr(server.engine.store, "write", write)
    lost.append("the answer was lost")
    with refused("BACKEND_UNAVAILABLE", code="UNAVAILABLE"):
        api.commit(put(memory()))
    lost.append("the answer was lost")
    response = api.upsert(memory(), request_id="r")
    assert api.count() == 2
    assert ids(api.search(vector=[1, 0]))[1] == response.ids[0]


def test_no_header_means_the_default_tenant(api, grpc_channel):
    api.options["metadata"] = []
    api.upsert(memory("a"))
    assert ids(Api(grpc_channel, "default").list()) == ["a"]


def test_text_that_is_not_utf8_is_an_invalid_argument(grpc_channel):
    with refused("INVALID_FIELD", "UTF-8"):
        grpc_channel.unary_unary("/memoryd.v1.MemoryService/Describe")(b"\x0a\x01\xff")


@pytest.mark.parametrize("full", ["Upsert", "SearchMany"])
def test_open_streams_leave_room_for_other_calls(api, grpc_channel, full):
    requests = {
        "Upsert": pb.UpsertRequest(),
        "SearchMany": pb.SearchManyRequest(search={"vector": [1]}),
    }

    def answers(method, messages):
        return getattr(api.memories, method)(messages, **api.options)

    feeds = [queue.SimpleQueue() for _ in range(limits.STREAMS)]
    try:
        streams = [answers(full, iter(feed.get, None)) for feed in feeds]
        for feed, stream in zip(feeds, streams, strict=True):
            feed.put(requests[full])
            next(stream)
        with refused("TOO_MANY_STREAMS", "256", code="RESOURCE_EXHAUSTED"):
            list(answers(full, iter([requests[full]])))
        if full == "Upsert":
            with refused("TOO_MANY_STREAMS", code="RESOURCE_EXHAUSTED"):
                api.save()
        (other,) = requests.keys() - {full}
        assert len(list(answers(other, iter([requests[other]])))) == 1
        assert api.commit(put(memory(vector=[1]))).revision == 1
        health = health_pb2_grpc.HealthStub(grpc_channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
    finally:
        for feed in feeds:
            feed.put(None)
    assert [list(stream) for stream in streams] == [[]] * len(streams)
    assert len(list(answers(full, iter([requests[full]])))) == 1


def test_each_reason_has_the_code_that_the_contract_states(pytestconfig):
    contract = (pytestconfig.rootpath / "protos/memoryd/v1/error.proto").read_text()
    for name, reason in error_pb2.ErrorReason.items():
        comment = contract.partition(f"  {name} =")[0].rpartition(";")[2]
        assert f"// {CODES[reason].name}. " in comment, name


def test_each_call_logs_one_line_without_content(running):
    server, api = running
    api.options["metadata"] += [("x-user-id", "u1"), ("x-correlation-id", "c1")]
    api.upsert(memory("a", "classified"), memory("b", "classified"))
    api.search("classified")
    with refused("INVALID_FIELD"):
        api.commit(put(memory(content="classified", metadata_json="{classified")))
    api.restore(api.save(), replace=True)
    server.stop()
    calls = [event for event in server.events if event["event"] == "call"]
    assert [(c["method"], c["code"]) for c in calls] == [
        ("Upsert", "OK"),
        ("Search", "OK"),
        ("Commit", "INVALID_ARGUMENT"),
        ("Save", "OK"),
        ("Restore", "OK"),
    ]
    assert {(c["tenant"], c["user"], c["correlation"]) for c in calls} == {("default", "u1", "c1")}
    assert "classified" not in server.log


def test_a_cancelled_streams_messages_are_freed_without_a_collection(api):
    def held():
        return {id(each) for each in gc.get_objects() if type(each) is Call}

    requests = queue.Queue()
    gc.collect()
    gc.disable()
    others = held()
    try:
        stream = api.memories.Upsert(iter(requests.get, None), **api.options)
        requests.put(pb.UpsertRequest(memories=[memory("a")]))
        next(stream)
        assert held() - others
        stream.cancel()
        eventually(lambda: held() <= others)
    finally:
        gc.enable()
        requests.put(None)
