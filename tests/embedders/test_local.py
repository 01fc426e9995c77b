import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from memoryd.v1 import error_pb2, memory_pb2
from memoryd_server import limits
from memoryd_server.embedders.network import Network
from memoryd_server.embedders.windows import most_windows
from memoryd_server.errors import Failure

FILLER = "The committee met again to discuss the quarterly budget and the agenda. "
TEXTS = ["I am allergic to peanuts", "", "猫が好きです", FILLER * 30, "Deploys happen on Fridays"]


@pytest.fixture
def windows_run(default_embedder, monkeypatch):
    """The token windows that reach the network, which is not run."""
    default_embedder.embed_query("load")
    seen = []

    def record(_, window):
        seen.append(window)
        return np.ones(384, np.float32)

    monkeypatch.setattr(Network, "vector", record)
    return seen


def test_vectors_agree_with_the_model_card(default_embedder):
    first, second = default_embedder.embed(
        ["This is an example sentence", "Each sentence is converted"]
    )
    assert first.shape == (1, 384)
    assert first.dtype == np.float32
    assert np.linalg.norm(first) == pytest.approx(1)
    # The card's figures come from a batch, whose quantisation differs a little.
    assert first[0, :3] == pytest.approx([0.0459, 0.0733, 0.0540], abs=0.02)
    assert second[0, :3] == pytest.approx([0.0819, 0.1076, -0.0132], abs=0.02)


def test_a_query_is_nearest_to_the_text_that_answers_it(default_embedder):
    query = default_embedder.embed_query("Which foods must I avoid?")
    assert np.argmax([(windows @ query).max() for windows in default_embedder.embed(TEXTS)]) == 0


def test_a_text_has_the_same_vectors_whatever_comes_with_it(default_embedder):
    alone = [default_embedder.embed([text])[0] for text in TEXTS]
    with ThreadPoolExecutor(3) as callers:
        for together in callers.map(default_embedder.embed, [TEXTS] * 3):
            assert all(map(np.array_equal, alone, together))
    assert np.array_equal(default_embedder.embed_query(TEXTS[0]), alone[0][0])


def test_the_end_of_a_long_text_can_be_found(default_embedder):
    [windows] = default_embedder.embed([FILLER * 52 + "My parrot is called Kiwi. " * 8])
    scores = windows @ default_embedder.embed_query("What is the name of the parrot?")
    assert len(windows) > 2
    assert scores[-1] > scores[0] + 0.2


def test_the_end_of_a_long_query_counts(default_embedder):
    parrot = default_embedder.embed_query("parrots")
    plain = default_embedder.embed_query(FILLER * 30)
    with_parrot = default_embedder.embed_query(FILLER * 30 + "My parrot is called Kiwi. " * 30)
    assert with_parrot @ parrot > plain @ parrot + 0.1
    assert np.linalg.norm(with_parrot) == pytest.approx(1)


@pytest.mark.parametrize(("words", "count"), [(0, 1), (254, 1), (255, 2), (477, 2), (478, 3)])
def test_a_window_is_added_only_when_the_last_is_full(default_embedder, windows_run, words, count):
    assert len(default_embedder.embed(["cat " * words])[0]) == count


def test_windows_overlap_and_leave_no_token_out(default_embedder, windows_run):
    words = ["elephant", "government", "beautiful"]
    for word in words:
        default_embedder.embed_query(word)
    tokens = [window[1] for window in windows_run]
    windows_run.clear()
    picks = np.random.default_rng(0).integers(3, size=5000)

    default_embedder.embed_query(" ".join(words[pick] for pick in picks))

    assert {(window[0], window[-1]) for window in windows_run} == {(101, 102)}
    assert max(map(len, windows_run)) == 256
    first, *later = (window[1:-1] for window in windows_run)
    joined = first + [token for window in later for token in window[31:]]
    assert joined == [tokens[pick] for pick in picks]


def test_a_mebibyte_of_prose_fits_in_a_memory(default_embedder, windows_run):
    text = (FILLER * 20_000)[: limits.CONTENT_BYTES]
    [windows] = default_embedder.embed([text])
    assert 500 < len(windows) <= most_windows(text, 384)


def test_the_most_windows_allowed_fit_in_a_memory():
    text = "x" * limits.CONTENT_BYTES
    vectors = [memory_pb2.Vector(values=[0.1] * 384)] * most_windows(text, 384)
    assert memory_pb2.Memory(content=text, extra_vectors=vectors).ByteSize() <= limits.MEMORY_BYTES


def test_text_whose_vectors_would_not_fit_is_refused_before_any_work(default_embedder, windows_run):
    with pytest.raises(Failure, match="split it") as refusal:
        default_embedder.embed(["fine", "." * limits.CONTENT_BYTES])
    assert refusal.value.reason == error_pb2.ERROR_REASON_LIMIT_EXCEEDED
    assert windows_run == []


def test_a_query_and_a_single_write_do_not_wait_for_an_import(default_embedder, monkeypatch):
    expected = default_embedder.embed_query("hello")
    started, released = threading.Event(), threading.Event()
    vector = Network.vector

    def stall_long_windows(network, window):
        if len(window) > 3:
            started.set()
            released.wait()
        return vector(network, window)

    monkeypatch.setattr(Network, "vector", stall_long_windows)
    with ThreadPoolExecutor(1) as importer:
        bulk = importer.submit(default_embedder.embed, ["part of an import"] * 100)
        try:
            started.wait()
            assert np.array_equal(default_embedder.embed_query("hello"), expected)
            assert np.array_equal(default_embedder.embed(["hello"])[0][0], expected)
            assert not bulk.done()
        finally:
            released.set()
        assert len(bulk.result()) == 100
