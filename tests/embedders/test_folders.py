import numpy as np
import onnxruntime
import pytest

from memoryd.v1 import error_pb2
from memoryd_server.embedders import DEFAULT
from memoryd_server.embedders.network import Network
from memoryd_server.errors import Failure, SetupError

MEAN = {"pooling_mode_mean_tokens": True}
CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
PROMPTS = {"query": "query: ", "document": "", "passage": "passage: "}


def test_a_copy_of_the_default_is_the_default(model_folder, opened, default_embedder):
    copy = opened(model_folder())
    assert copy.model == DEFAULT
    assert np.array_equal(copy.embed_query("hello"), default_embedder.embed_query("hello"))


def test_a_model_is_named_by_what_decides_its_vectors(model_folder, opened):
    retrained = model_folder("c/model", pooling=CLS)
    with (retrained / "onnx/model_quantized.onnx").open("r+b") as weights:
        weights.seek(5_000_000)
        weights.write(b"retrained")
    name = opened(model_folder("a/model", pooling=CLS)).model

    assert opened(model_folder("elsewhere", pooling=CLS)).model == name
    assert opened(model_folder("b/model", pooling=CLS, window=128)).model != name
    assert opened(retrained).model != name
    assert "/" not in name


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        (CLS, lambda tokens: tokens[0]),
        (MEAN, lambda tokens: tokens.mean(axis=0)),
        ({"pooling_mode": "max"}, lambda tokens: tokens.max(axis=0)),
        ({"pooling_mode": ["lasttoken"]}, lambda tokens: tokens[-1]),
    ],
)
def test_the_declared_pooling_is_used(model_folder, opened, default_files, pooling, pool):
    hello_world = np.array([[101, 7592, 2088, 102]])
    feed = {
        "input_ids": hello_world,
        "attention_mask": np.ones_like(hello_world),
        "token_type_ids": np.zeros_like(hello_world),
    }
    expected = pool(onnxruntime.InferenceSession(default_files.weights).run(None, feed)[0][0])

    vector = opened(model_folder(pooling=pooling)).embed_query("Hello world")

    assert vector == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_declared_prefixes_begin_queries_and_passages(model_folder, opened, default_embedder):
    embedder = opened(model_folder(pooling=MEAN, prompts=PROMPTS))
    assert np.array_equal(embedder.embed_query("tea"), default_embedder.embed_query("query: tea"))
    assert np.array_equal(embedder.embed(["tea"]), default_embedder.embed(["passage: tea"]))


def test_every_window_has_the_prefix_and_the_declared_length(model_folder, opened, monkeypatch):
    embedder = opened(model_folder(pooling=MEAN, window=12, prompts=PROMPTS))
    embedder.embed_query("load")
    seen = []
    monkeypatch.setattr(Network, "vector", lambda _, window: seen.append(window) or np.ones(384))

    embedder.embed(["hello " * 22])

    passage, colon, hello = 6019, 1024, 7592
    assert seen == [[101, passage, colon, *[hello] * 8, 102]] * 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"pooling": {"pooling_mode": "weightedmean"}}, "pooling is weightedmean"),
        ({"pooling": CLS | MEAN}, "pooling is cls and mean"),
        ({"pooling": MEAN, "steps": ["Dense"]}, "Dense"),
        ({"pooling": MEAN | {"include_prompt": False}, "prompts": PROMPTS}, "prompts out"),
        ({"pooling": MEAN, "window": None}, "max_seq_length"),
        ({"pooling": ["mean"]}, "malformed"),
    ],
)
def test_a_model_that_would_give_wrong_vectors_is_refused(model_folder, opened, settings, cause):
    with pytest.raises(SetupError, match=cause):
        opened(model_folder(**settings))


@pytest.mark.parametrize(
    ("file", "cause"),
    [("tokenizer.json", "no tokenizer.json"), ("onnx/model_quantized.onnx", "no ONNX weights")],
)
def test_a_folder_that_lacks_a_file_stops_the_server(model_folder, opened, file, cause):
    folder = model_folder()
    (folder / file).unlink()
    with pytest.raises(SetupError, match=cause):
        opened(folder)


def test_the_pooling_of_an_unknown_model_is_never_guessed(model_folder, opened):
    folder = model_folder()
    (folder / "onnx/model_quantized.onnx").write_bytes(b"other weights")
    with pytest.raises(SetupError, match=r"no modules\.json"):
        opened(folder)


def test_damaged_weights_are_an_error_that_shows_no_path(model_folder, opened):
    folder = model_folder(pooling=MEAN)
    (folder / "onnx/model_quantized.onnx").write_bytes(b"damaged")
    with pytest.raises(Failure, match="cannot be loaded") as failure:
        opened(folder).embed(["hello"])
    assert failure.value.reason == error_pb2.ERROR_REASON_EMBEDDER_UNUSABLE
    assert str(folder) not in failure.value.message


def test_a_window_too_wide_for_the_weights_fails_on_the_first_text(model_folder, opened):
    with pytest.raises(Failure, match="cannot be loaded"):
        opened(model_folder(pooling=MEAN, window=600)).embed_query("short")


def test_changed_files_are_refused_until_they_are_put_back(model_folder, opened):
    folder = model_folder(pooling=MEAN)
    embedder = opened(folder)
    settings = folder / "sentence_bert_config.json"
    original = settings.read_text()
    settings.write_text('{"max_seq_length": 64}')
    with pytest.raises(Failure, match="changed since the server started"):
        embedder.embed_query("hello")

    settings.write_text(original)
    assert embedder.embed_query("hello").shape == (384,)
