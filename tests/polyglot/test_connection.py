"""Headers and the retry policy, seen from a server that fails on cue."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from clients.drivers import CallFailed
from memoryd.v1 import error_pb2 as reasons
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_service_pb2_grpc import (
    MemoryServiceServicer,
    add_MemoryServiceServicer_to_server,
)
from support.programs import free_port

pytestmark = pytest.mark.clients

MEMORY = {"id": "a", "content": "text", "metadata": {}}
DOWN = (StatusCode.UNAVAILABLE, "BACKEND_UNAVAILABLE")
BUSY = (StatusCode.RESOURCE_EXHAUSTED, "TOO_MANY_STREAMS")
HASTY = (StatusCode.RESOURCE_EXHAUSTED, "RATE_LIMITED")
CALLS = {
    "put": {"memory": MEMORY},
    "get": {"ids": ["a"]},
    "upsert": {"memories": [MEMORY], "batchBytes": 1},
}


class Scripted(MemoryServiceServicer):
    """Notes each call, and ends the first ones with `failures`."""

    def __init__(self):
        self.failures = []
        self.headers = []
        self.requests = []
        self.answers_before_failing = 0
        self.batches_before_answering = 1

    def Commit(self, request, context):
        self._note(context, [request])
        self._fail(context)
        return pb.CommitResponse(revision=7)

    def Get(self, request, context):
        self._note(context, [request])
        pages = iter([pb.GetResponse(memories=[{"id": "a", "content": "text"}])])
        yield from islice(pages, self.answers_before_failing)
        self._fail(context)
        yield from pages

    def Upsert(self, requests, context):
        batches = list(islice(requests, self.batches_before_answering))
        self._note(context, batches)
        answers = map(_acknowledge, list(batches))
        yield from islice(answers, self.answers_before_failing)
        self._fail(context)
        yield from answers
        for batch in requests:
            batches.append(batch)
            yield _acknowledge(batch)

    def _note(self, context, requests):
        self.headers.append(dict(context.invocation_metadata()))
        self.requests.append(requests)

    def _fail(self, context):
        if self.failures:
            code, reason = self.failures.pop(0)
            status = status_pb2.Status(code=code.value[0], message="on cue")
            status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason))
            details = ("grpc-status-details-bin", status.SerializeToString())
            context.set_trailing_metadata((details, ("x-error-reason", reason)))
            context.abort(code, status.message)


def _acknowledge(batch):
    return pb.UpsertResponse(ids=[each.id for each in batch.memories], request_id=batch.request_id)


@pytest.fixture
def scripted(driver):
    servicer = Scripted()
    with ThreadPoolExecutor(4) as workers:
        server = grpc.server(workers)
        add_MemoryServiceServicer_to_server(servicer, server)
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        driver.connect(address, "acme", key="s3cret")
        yield servicer
        server.stop(0).wait()


def test_every_shape_of_call_carries_the_tenant_and_the_key(driver, scripted):
    for op, fields in CALLS.items():
        driver(op, **fields)

    sent = [(each["x-tenant-id"], each["authorization"]) for each in scripted.headers]
    assert sent == [("acme", "Bearer s3cret")] * len(CALLS)


def test_a_failure_that_may_pass_is_retried_with_the_same_request(driver, scripted):
    for op, fields in CALLS.items():
        scripted.failures, scripted.requests = [DOWN, BUSY, HASTY], []

        assert driver(op, **fields)

        first, *repeats = scripted.requests
        assert repeats == [first] * 3


def test_each_write_gets_its_own_request_id(driver, scripted):
    for op in ("put", "put", "upsert", "upsert"):
        driver(op, **CALLS[op])

    assert len({request.request_id for [request] in scripted.requests} - {""}) == 4


def test_other_failures_are_not_retried(driver, scripted):
    for op, fields in CALLS.items():
        scripted.failures = [(StatusCode.RESOURCE_EXHAUSTED, "STORAGE_FULL")]

        with pytest.raises(CallFailed, match="on cue") as caught:
            driver(op, **fields)

        assert caught.value.reason == reasons.ERROR_REASON_STORAGE_FULL


def test_a_stream_that_breaks_delivers_nothing_twice(driver, scripted):
    scripted.failures, scripted.answers_before_failing = [DOWN], 1

    # Python's client returns whole answers, so it alone can start again.
    if driver.language == "python":
        assert driver("get", ids=["a"]) == [MEMORY]
    else:
        with pytest.raises(CallFailed, match="on cue"):
            driver("get", ids=["a"])


def test_upsert_sends_ahead_and_resends_only_what_was_not_acknowledged(driver, scripted):
    scripted.failures = [DOWN]
    scripted.batches_before_answering, scripted.answers_before_failing = 4, 2
    memories = [{"id": str(n), "vector": [1.0] * 256} for n in range(30)]

    assert driver("upsert", memories=memories, batchBytes=3000)["count"] == 30

    first, second = scripted.requests
    assert second[:2] == first[2:]
    assert [[int(each.id) for each in batch.memories] for batch in first[:2] + second] == [
        [n, n + 1, n + 2] for n in range(0, 30, 3)
    ]


def test_retries_end_when_no_server_comes(driver):
    driver.connect(f"127.0.0.1:{free_port()}", "acme", retry_ms=200)

    for op, fields in CALLS.items():
        with pytest.raises(CallFailed) as caught:
            driver(op, **fields)

        assert caught.value.code == StatusCode.UNAVAILABLE.value[0]
