"""The embedder for services that speak OpenAI's embeddings API."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec
import numpy as np
from numpy.typing import NDArray

from memoryd_server import limits
from memoryd_server.embedders.endpoint import Endpoint, unusable
from memoryd_server.embedders.windows import check_fit, merged, most_windows, window_starts
from memoryd_server.errors import SetupError
from memoryd_server.model.batches import by_bytes

_OPENAI_URL = "https://api.openai.com/v1"

# The API takes 8,192 tokens an input, and 2,048 inputs and 300,000 tokens a request. A token is
# at least a byte, so counting bytes keeps within these with no tokenizer.
_WINDOW_BYTES = 8000
_REQUEST_INPUTS = 2048
_REQUEST_BYTES = 300_000


class _Embedding(msgspec.Struct):
    index: int
    embedding: list[float]


class _Answer(msgspec.Struct):
    data: list[_Embedding]


class OpenAIEmbedder:
    def __init__(self, model: str, *, url: str | None, api_key: str | None) -> None:
        if not model:
            raise SetupError("Name the model too, as in openai:text-embedding-3-small.")
        if not (url or api_key):
            raise SetupError("An openai: embedder needs an API key, or the URL of another service.")
        self._model = model
        self._endpoint = Endpoint(url or _OPENAI_URL, "embeddings", api_key)
        self._vector_size = 0

    @property
    def model(self) -> str:
        return f"openai:{self._model}"

    def embed(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        divided = [_windows(text) for text in texts]
        for text, windows in zip(texts, divided, strict=True):
            # Only a text that might not fit is worth a request to learn the vectors' size.
            if len(windows) > most_windows(text, limits.VECTOR_SIZE):
                check_fit(text, len(windows), self._vector_size or len(self.embed_query("size")))
        rows = self._vectors(chain.from_iterable(divided))
        return [np.array(list(islice(rows, len(windows)))) for windows in divided]

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return merged(np.array(list(self._vectors(_windows(text)))))

    def embed_pieces(self, text: str, pieces: Sequence[str]) -> tuple[NDArray[np.float32], None]:
        return self.embed_query(text), None

    def close(self) -> None:
        self._endpoint.close()

    def _vectors(self, inputs: Iterable[str]) -> Iterator[NDArray[np.float32]]:
        for batch in by_bytes(
            inputs, lambda text: len(text.encode()), _REQUEST_BYTES, _REQUEST_INPUTS
        ):
            request = {"model": self._model, "input": batch, "encoding_format": "float"}
            yield from self._checked(self._endpoint.post(request), len(batch))

    def _checked(self, body: bytes, count: int) -> NDArray[np.float32]:
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            raise unusable("did not answer with a list of embeddings; check its URL") from None
        items = sorted(answer.data, key=lambda item: item.index)
        if [item.index for item in items] != list(range(count)):
            raise unusable("did not answer with one embedding for each input")
        size = self._vector_size or len(items[0].embedding)
        if not 0 < size <= limits.VECTOR_SIZE:
            raise unusable(f"answered with vectors of {size:,} numbers")
        if any(len(item.embedding) != size for item in items):
            raise unusable("answered with vectors of different sizes")
        with np.errstate(over="ignore"):
            vectors = np.array([item.embedding for item in items], np.float32)
        if not np.isfinite(vectors).all():
            raise unusable("answered with numbers that are not finite")
        self._vector_size = size
        return vectors


def _windows(text: str) -> list[str]:
    # The API refuses an empty input.
    data = text.encode() or b" "
    # A character that a window's edge cuts is dropped there, and is whole in the next window.
    return [
        data[start : start + _WINDOW_BYTES].decode(errors="ignore")
        for start in window_starts(len(data), _WINDOW_BYTES)
    ]
