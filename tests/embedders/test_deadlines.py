"""A server whose embedding service is down stops asking it when the call is over."""

import json
import threading

import pytest

from memoryd_conformance.api import memory, outcome, put
from support.operating import serving
from support.waiting import eventually

CALLS = {
    "search": lambda api: api.search("tea"),
    "commit": lambda api: api.commit(put(memory(vector=None))),
    "upsert": lambda api: api.upsert(memory(vector=None)),
}


@pytest.fixture
def outage(serve_http, tmp_path):
    """The service works for a write and three searches, and then does what `fault` returns."""
    faults, requests = [], []

    def answer(request):
        if not faults:
            inputs = range(len(json.loads(request.body)["input"]))
            data = [{"index": index, "embedding": [1, 0]} for index in inputs]
            return 200, {}, json.dumps({"data": data}).encode()
        requests.append(request)
        return faults[0]()

    settings = {"embedder": "openai:small", "embedder_url": serve_http(answer)}
    with serving(tmp_path, **settings) as (server, tenant):
        api = tenant()
        api.upsert(memory(vector=None))
        for query in "abc":
            api.search(query)

        def run(call, fault, timeout):
            faults.append(fault)
            api.options["timeout"] = timeout
            code = outcome(lambda: call(api))
            eventually(lambda: not server._sentry.open)
            return code, len(requests)

        yield run


@pytest.mark.parametrize("call", CALLS)
def test_no_retry_begins_after_the_deadline(outage, call):
    code, requests = outage(CALLS[call], lambda: (503, {}, b""), 0.5)
    assert code in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
    assert requests <= 2


def test_the_layers_of_a_search_share_five_attempts(outage):
    assert outage(CALLS["search"], lambda: (503, {}, b""), 120) == ("UNAVAILABLE", 5)


def test_a_silent_service_is_not_waited_for_past_the_deadline(outage):
    over, answered = threading.Event(), []

    def silence():
        over.wait(30)
        answered.append(True)

    outage(CALLS["search"], silence, 1)
    assert not answered
    over.set()
