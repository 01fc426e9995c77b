"""Runs a BERT from its safetensors file, for models that have no ONNX export."""

import json
import math
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from memoryd_server.embedders.recipe import UnusableModel
from memoryd_server.model.vectors import Floats

_SUPPORTED = {"hidden_act": "gelu", "position_embedding_type": "absolute"}


class Bert:
    def __init__(self, weights: Path, config: Path) -> None:
        settings = {"position_embedding_type": "absolute"} | json.loads(config.read_bytes())
        for name, value in _SUPPORTED.items():
            if settings.get(name) != value:
                raise UnusableModel(f"it has no ONNX weights, and its {name} is not {value}")
        self._layers, self._heads = settings["num_hidden_layers"], settings["num_attention_heads"]
        self._epsilon = settings["layer_norm_eps"]
        self._weights = {
            name.removeprefix("bert."): values.astype(np.float32, copy=False)
            for name, values in load_file(weights).items()
        }

    def __call__(self, window: list[int]) -> Floats:
        """A vector for each token."""
        tokens = self._weights["embeddings.word_embeddings.weight"][window]
        tokens += self._weights["embeddings.position_embeddings.weight"][: len(window)]
        tokens += self._weights["embeddings.token_type_embeddings.weight"][0]
        tokens = self._normalised("embeddings", tokens)
        for layer in map("encoder.layer.{}".format, range(self._layers)):
            attended = self._attended(f"{layer}.attention.self", tokens)
            tokens = self._added(f"{layer}.attention.output", attended, tokens)
            widened = _gelu(self._linear(f"{layer}.intermediate.dense", tokens))
            tokens = self._added(f"{layer}.output", widened, tokens)
        return tokens

    def _attended(self, name: str, tokens: Floats) -> Floats:
        query, key, value = (
            self._linear(f"{name}.{part}", tokens)
            .reshape(len(tokens), self._heads, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / math.sqrt(query.shape[2])
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Floats = shares @ value / shares.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(tokens.shape)

    def _added(self, name: str, inner: Floats, residual: Floats) -> Floats:
        return self._normalised(name, self._linear(f"{name}.dense", inner) + residual)

    def _linear(self, name: str, tokens: Floats) -> Floats:
        return tokens @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, tokens: Floats) -> Floats:
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        centred = tokens - tokens.mean(axis=1, keepdims=True)
        spread = np.sqrt(tokens.var(axis=1, keepdims=True) + self._epsilon)
        normalised: Floats = centred / spread * scale + shift
        return normalised


def _gelu(values: Floats) -> Floats:
    """In its tanh form, which is within 0.0005 of the exact one. NumPy has no error function."""
    inner = values * (1 + 0.044715 * values * values) * math.sqrt(2 / math.pi)
    activated: Floats = values * (1 + np.tanh(inner)) / 2
    return activated
