"""The embedder that runs a sentence-transformer in this process."""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memoryd.v1 import error_pb2
from memoryd_server import cores
from memoryd_server.embedders.recipe import Recipe, UnusableModel
from memoryd_server.embedders.sources import Folder, Repository
from memoryd_server.embedders.windows import check_fit, merged
from memoryd_server.errors import Failure

if TYPE_CHECKING:
    from memoryd_server.embedders.network import Network
    from memoryd_server.embedders.tokens import WindowTokenizer

# A call queues this many windows for each thread and then waits, so that calls take turns.
_TURN_WINDOWS = 16


class _Model(NamedTuple):
    recipe: Recipe
    tokenizer: "WindowTokenizer"
    network: "Network"
    vector_size: int


class LocalEmbedder:
    """Queries and single windows run on the caller's thread. Only bulk work waits for the pool."""

    def __init__(self, source: Folder | Repository) -> None:
        self._source = source
        self._threads = cores.count()
        self._pool = ThreadPoolExecutor(self._threads, "embedder", initializer=_give_way)
        self._lock = threading.Lock()
        self._loading: Future[_Model] | None = None

    @property
    def model(self) -> str:
        return self._source.name

    def embed(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        if not texts:
            return []
        recipe, tokenizer, network, vector_size = self._loaded()
        tokenised = []
        for text in texts:
            windows = tokenizer.windows(text, recipe.passage_prefix)
            check_fit(text, len(windows), vector_size)
            tokenised.append(windows)

        vectors: list[NDArray[np.float32]] = []
        waiting = chain.from_iterable(tokenised)
        while turn := list(islice(waiting, _TURN_WINDOWS * self._threads)):
            run = map if len(turn) == 1 else self._pool.map
            vectors.extend(run(network.vector, turn))
        rows = iter(vectors)
        return [np.array(list(islice(rows, len(windows)))) for windows in tokenised]

    def embed_query(self, text: str) -> NDArray[np.float32]:
        recipe, tokenizer, network, _ = self._loaded()
        windows = tokenizer.windows(text, recipe.query_prefix)
        return merged(np.array([network.vector(window) for window in windows]))

    def embed_pieces(
        self, text: str, pieces: Sequence[str]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        recipe, tokenizer, network, _ = self._loaded()
        windows = tokenizer.windows(text, recipe.query_prefix)
        sizes = tokenizer.sizes(windows, pieces) if recipe.pooling == "mean" else None
        if sizes is None:
            return self.embed_query(text), None
        tokens = network.tokens(next(iter(windows)))
        belongs = np.eye(len(sizes), dtype=np.float32).repeat(sizes, axis=1)
        body = tokens[len(tokens) - len(windows.closing) - sum(sizes) :][: sum(sizes)]
        return network.pooled(tokens), belongs @ body

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _loaded(self) -> _Model:
        """Callers that come during an attempt share its outcome. After a failure, try again."""
        with self._lock:
            loading = self._loading
            if loading is None or (loading.done() and loading.exception()):
                loading = self._loading = self._pool.submit(self._load)
        try:
            return loading.result()
        except Exception as error:
            # onnxruntime and tokenizers raise plain Exceptions, whose text holds paths.
            cause = error if isinstance(error, UnusableModel) else "the server's log has the cause"
            raise Failure(
                error_pb2.ERROR_REASON_EMBEDDER_UNUSABLE,
                f"the embedding model {self.model} cannot be loaded: {cause}",
            ) from error

    def _load(self) -> _Model:
        from memoryd_server.embedders.network import Network
        from memoryd_server.embedders.tokens import WindowTokenizer

        files, recipe = self._source.fetch()
        tokenizer = WindowTokenizer(files.tokenizer, recipe)
        network = Network(files, recipe.pooling)
        # A model that cannot take a full window fails here, and not on some later long text.
        for prefix in {recipe.query_prefix, recipe.passage_prefix}:
            vector = network.vector(next(iter(tokenizer.windows("a " * recipe.window, prefix))))
        if vector.ndim != 1 or not np.isfinite(vector).all():
            raise UnusableModel("its output is not a finite vector for each token")
        return _Model(recipe, tokenizer, network, len(vector))


def _give_way() -> None:
    """Lets a query take a core from bulk work at once. Only on Linux is niceness a thread's own."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(10)
