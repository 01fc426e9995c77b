"""Runs a transformer on one window of tokens."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from memoryd_server import pacing
from memoryd_server.embedders.bert import Bert
from memoryd_server.embedders.recipe import UnusableModel
from memoryd_server.embedders.sources import ModelFiles
from memoryd_server.model.vectors import unit

_INPUTS: dict[str, Callable[[NDArray[np.integer]], NDArray[np.integer]]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
}
_INPUT_TYPES = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_OUTPUTS = ("last_hidden_state", "token_embeddings")
_POOLINGS: dict[str, Callable[[NDArray[np.float32]], NDArray[np.float32]]] = {
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
    "max": lambda tokens: tokens.max(axis=0),
    # Scaled to unit length, the sum is the mean.
    "mean": lambda tokens: tokens.sum(axis=0),
}


class Network:
    """Never runs a batch. A dynamically quantised model scales its activations by the range of
    the whole batch, so a text's vector would depend on the texts beside it."""

    def __init__(self, files: ModelFiles, pooling: str) -> None:
        self._run = Bert(files.weights, files.config) if files.config else _Onnx(files.weights)
        self._pool = _POOLINGS[pooling]

    def vector(self, window: list[int]) -> NDArray[np.float32]:
        return self.pooled(self.tokens(window))

    def pooled(self, tokens: NDArray[np.float32]) -> NDArray[np.float32]:
        return unit(self._pool(tokens))

    def tokens(self, window: list[int]) -> NDArray[np.float32]:
        with pacing.aside():
            return self._run(window)


class _Onnx:
    def __init__(self, weights: Path) -> None:
        options = onnxruntime.SessionOptions()
        # Each run stays on the calling thread, so onnxruntime has no threads to spin when idle.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            weights, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = {}
        for wanted in self._session.get_inputs():
            if wanted.name not in _INPUTS or wanted.type not in _INPUT_TYPES:
                raise UnusableModel(f"its input {wanted.name}, a {wanted.type}, is not supported")
            self._inputs[wanted.name] = _INPUT_TYPES[wanted.type]
        offered = {output.name for output in self._session.get_outputs()}
        self._outputs = [name for name in _OUTPUTS if name in offered][:1]
        if not self._outputs:
            raise UnusableModel(f"it has no output named {' or '.join(_OUTPUTS)}")

    def __call__(self, window: list[int]) -> NDArray[np.float32]:
        ids = np.array([window], np.int64)
        feed = {
            name: _INPUTS[name](ids).astype(dtype, copy=False)
            for name, dtype in self._inputs.items()
        }
        return np.asarray(self._session.run(self._outputs, feed)[0][0], np.float32)
