"""Where a local model's files come from, and the name that its vectors get."""

import hashlib
import json
from dataclasses import astuple, dataclass
from pathlib import Path

from memoryd_server.embedders import DEFAULT
from memoryd_server.embedders.recipe import MODULES, Find, Recipe, UnusableModel, read_recipe
from memoryd_server.errors import SetupError

_TOKENIZER = "tokenizer.json"
# In order of preference.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_SAFETENSORS, _CONFIG = "model.safetensors", "config.json"

# Pinned, so that the default's name means the same vectors on every machine.
_DEFAULT_COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_DIGEST = "cdac830411c9500aa45531edcdc32a268a30624cc59d2d4b41a81fcdf00805c6"
# Declared by sentence-transformers/all-MiniLM-L6-v2, of which the default is an export.
_DEFAULT_RECIPE = Recipe(pooling="mean", window=256)


@dataclass(frozen=True)
class ModelFiles:
    tokenizer: Path
    weights: Path
    # An ONNX file holds 2 GB at most. A larger model keeps its tensors beside it.
    external_weights: Path | None
    # Only beside safetensors weights, which do not say how they are to be run.
    config: Path | None = None

    @classmethod
    def found_by(cls, find: Find) -> "ModelFiles":
        tokenizer = find(_TOKENIZER)
        if not tokenizer:
            raise UnusableModel(f"it has no {_TOKENIZER}")
        for name in _WEIGHTS:
            if weights := find(name):
                return cls(tokenizer, weights, find(f"{name}_data"))
        if (config := find(_CONFIG)) and json.loads(config.read_bytes()).get(
            "model_type"
        ) == "bert":
            weights = find(_SAFETENSORS)
        if not weights:
            raise UnusableModel(
                f"it has no ONNX weights ({', '.join(_WEIGHTS)}), and is no BERT in {_SAFETENSORS}"
            )
        return cls(tokenizer, weights, None, config)

    def digest(self) -> str:
        whole = hashlib.sha256()
        for path in filter(
            None, (self.tokenizer, self.weights, self.external_weights, self.config)
        ):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()


class Folder:
    """A model on this machine. It is named by its content, so it can be moved or copied."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        try:
            self.name, _, _ = self._read()
        except (UnusableModel, OSError) as error:
            raise SetupError(f"The model in {path} cannot be used: {error}.") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise SetupError(f"The model in {path} has malformed settings: {error!r}.") from error

    def fetch(self) -> tuple[ModelFiles, Recipe]:
        name, files, recipe = self._read()
        if name != self.name:
            raise UnusableModel("its files have changed since the server started")
        return files, recipe

    def _read(self) -> tuple[str, ModelFiles, Recipe]:
        files = ModelFiles.found_by(self._find)
        digest = files.digest()
        is_default = digest == _DEFAULT_DIGEST
        if is_default and not self._find(MODULES):
            recipe = _DEFAULT_RECIPE
        else:
            recipe = read_recipe(self._find)
        if is_default and recipe == _DEFAULT_RECIPE:
            return DEFAULT, files, recipe
        identity = hashlib.sha256(ascii((digest, *astuple(recipe))).encode())
        return f"onnx-{identity.hexdigest()[:16]}", files, recipe

    def _find(self, name: str) -> Path | None:
        path = self._path / name
        return path if path.is_file() else None


class Repository:
    """A model on the hub, named OWNER/NAME or OWNER/NAME@REVISION."""

    def __init__(self, name: str) -> None:
        self.name = name

    def fetch(self) -> tuple[ModelFiles, Recipe]:
        # The hub's client is slow to import, and a server that only gets vectors never needs it.
        from memoryd_server.embedders.hub import Commit, resolve

        if self.name == DEFAULT:
            pinned = Commit(DEFAULT, _DEFAULT_COMMIT, (_TOKENIZER, _WEIGHTS[0]))
            return ModelFiles.found_by(pinned.find), _DEFAULT_RECIPE

        commit = resolve(*self.name.split("@"))
        # An export often holds only the weights, and names the model that it was made from.
        original = None if MODULES in commit.files else commit.base_model()
        # The recipe comes first, so that a model is refused before its weights are downloaded.
        recipe = read_recipe((resolve(original) if original else commit).find)
        return ModelFiles.found_by(commit.find), recipe
