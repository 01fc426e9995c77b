"""Runs on a loopback service that enforces the documented limits, never against OpenAI."""

import json
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.embedders import endpoint
from memoryd_server.errors import Failure, Unavailable

KEY = "sk-very-secret"
CONTENT = "a private thought"
HANG_UP = None


@pytest.fixture
def clock(monkeypatch):
    """Sleeping only moves this clock."""
    state = SimpleNamespace(now=0.0)
    fake = SimpleNamespace(
        monotonic=lambda: state.now,
        time=lambda: state.now,
        sleep=lambda seconds: setattr(state, "now", state.now + seconds),
    )
    monkeypatch.setattr(endpoint, "time", fake)
    monkeypatch.setattr(time, "sleep", fake.sleep)
    return state


@pytest.fixture
def service(serve_http, opened, clock):
    """Gives the `scripted` responses first. Then a vector begins with its input's length."""
    state = SimpleNamespace(scripted=[], requests=[], times=[], batches=[], vector_size=2)

    def answer(request):
        inputs = json.loads(request.body)["input"]
        state.requests.append(request)
        state.times.append(clock.now)
        state.batches.append(inputs)
        if state.scripted:
            return state.scripted.pop(0)
        sizes = [len(text.encode()) for text in inputs]
        if len(sizes) > 2048 or sum(sizes) > 300_000 or not all(0 < size <= 8192 for size in sizes):
            return 400, {}, b""
        data = [
            {"index": index, "embedding": [len(text)] + [1.0] * (state.vector_size - 1)}
            for index, text in enumerate(inputs)
        ]
        return 200, {}, json.dumps({"data": data[::-1]}).encode()

    state.url = serve_http(answer)
    state.embedder = opened("openai:small", url=f"{state.url}/v1/", api_key=KEY)
    return state


def test_a_request_names_the_model_and_carries_the_key(service):
    assert service.embedder.model == "openai:small"
    assert service.requests == []
    assert service.embedder.embed_query("tea").tolist() == [3, 1]
    [request] = service.requests
    assert request.path == "/v1/embeddings"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert json.loads(request.body)["model"] == "small"


def test_a_service_may_need_no_key_and_a_query_string(service, opened):
    opened("openai:small", url=f"{service.url}/v1/embeddings?api-version=1").embed_query("tea")
    assert service.requests[0].path == "/v1/embeddings?api-version=1"
    assert "Authorization" not in service.requests[0].headers


@pytest.mark.parametrize(
    ("lengths", "batches"),
    [([1, 2, 3] * 1000, [2048, 952]), ([5000, 7000] * 30, [49, 11]), ([], [])],
)
def test_texts_go_in_full_batches_and_come_back_in_order(service, lengths, batches):
    matrices = service.embedder.embed(["x" * length for length in lengths])
    assert [matrix.tolist() for matrix in matrices] == [[[length, 1]] for length in lengths]
    assert [len(batch) for batch in service.batches] == batches


def test_empty_text_has_a_vector(service):
    assert service.embedder.embed([""])[0].shape == (1, 2)


def test_windows_cover_every_character_of_a_long_text(service):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 10_000)))
    long, short = service.embedder.embed([text, "tea"])
    windows = service.batches[0][:-1]
    assert len(long) == len(windows) > 1
    assert all(window in text for window in windows)
    assert set("".join(windows)) == set(text)
    assert short.tolist() == [[3, 1]]


def test_text_whose_vectors_would_not_fit_is_refused_before_it_is_sent(service):
    service.vector_size = 8192
    with pytest.raises(Failure) as refusal:
        service.embedder.embed(["x" * limits.CONTENT_BYTES])
    assert refusal.value.reason == error_pb2.ERROR_REASON_LIMIT_EXCEEDED
    assert service.batches == [["size"]]


def test_faults_that_pass_are_retried(service):
    service.scripted = [(500, {}, b""), HANG_UP, (429, {"Retry-After": "soon"}, b"")]
    assert service.embedder.embed_query("tea").tolist() == [3, 1]
    assert len(service.requests) == 4


@pytest.mark.parametrize("header", ["20", formatdate(20, usegmt=True)])
def test_a_retry_waits_as_long_as_the_service_asks(service, header):
    service.scripted = [(429, {"Retry-After": header}, b"")]
    service.embedder.embed_query("tea")
    assert service.times[1] >= 20


def test_a_long_pause_fails_at_once_and_binds_later_calls(service, clock):
    service.scripted = [(503, {"Retry-After": "600"}, b"")]
    for _ in range(2):
        with pytest.raises(Unavailable):
            service.embedder.embed_query("tea")
    assert service.times == [0]
    assert clock.now == 0

    clock.now = 600
    assert service.embedder.embed_query("tea").tolist() == [3, 1]


def ok(*embeddings):
    data = [{"index": index, "embedding": embedding} for index, embedding in embeddings]
    return 200, {}, json.dumps({"data": data}).encode()


ECHO = f"{KEY} {CONTENT}".encode()
UNAVAILABLE = error_pb2.ERROR_REASON_BACKEND_UNAVAILABLE
UNUSABLE = error_pb2.ERROR_REASON_EMBEDDER_UNUSABLE


@pytest.mark.parametrize(
    ("response", "reason", "cause"),
    [
        ((503, {}, ECHO), UNAVAILABLE, "HTTP 503"),
        (HANG_UP, UNAVAILABLE, "did not answer"),
        ((400, {}, ECHO), UNUSABLE, "HTTP 400"),
        ((401, {}, ECHO), UNUSABLE, "check the API key"),
        ((307, {"Location": "/elsewhere"}, ECHO), UNUSABLE, "HTTP 307"),
        ((429, {}, b'{"error": {"code": "insufficient_quota"}}'), UNUSABLE, "quota"),
        ((200, {}, ECHO), UNUSABLE, "list of embeddings"),
        (ok((0, [1]), (1, [CONTENT])), UNUSABLE, "list of embeddings"),
        (ok((0, [1])), UNUSABLE, "one embedding for each"),
        (ok((0, [1]), (0, [1])), UNUSABLE, "one embedding for each"),
        (ok((0, [1]), (1, [1, 2])), UNUSABLE, "different sizes"),
        (ok((0, []), (1, [])), UNUSABLE, "0 numbers"),
        (ok((0, [1]), (1, [1e300])), UNUSABLE, "not finite"),
    ],
)
def test_an_error_gives_its_cause_and_neither_key_nor_content(service, response, reason, cause):
    service.scripted = [response] * 10
    with pytest.raises(Failure, match=cause) as failure:
        service.embedder.embed([CONTENT, CONTENT])
    assert failure.value.reason == reason
    assert len(service.requests) == (5 if reason == UNAVAILABLE else 1)
    logged = "".join(traceback.format_exception(failure.value))
    assert KEY not in logged
    assert CONTENT not in logged


def test_a_service_that_changes_its_vector_size_is_refused(service):
    service.embedder.embed_query("tea")
    service.vector_size = 3
    with pytest.raises(Failure, match="different sizes"):
        service.embedder.embed_query("tea")
