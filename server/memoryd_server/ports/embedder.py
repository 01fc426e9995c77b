"""The Embedder port."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray


class Embedder(Protocol):
    """Turns text into vectors. Called from many threads at once.

    A fault that may pass is `Unavailable`. Any other is a `Failure` with the reason
    EMBEDDER_UNUSABLE.
    """

    @property
    def model(self) -> str:
        """The name that spaces record. Reading it loads nothing."""

    def embed(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """For each text, a matrix with a row for each window, which together cover all of it.

        A text whose vectors would not fit in a memory is a `Failure` with LIMIT_EXCEEDED.
        """

    def embed_query(self, text: str) -> NDArray[np.float32]:
        """One vector to search with."""

    def embed_pieces(
        self, text: str, pieces: Sequence[str]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
        """As `embed_query`, with a row for what each piece of the text adds to the vector.

        Only a model whose vector is the mean of its tokens' can tell that. Others give None.
        """

    def close(self) -> None: ...


@runtime_checkable
class KnowsTenants(Protocol):
    """An embedder that keeps something for each tenant, as a cache does."""

    def for_tenant(self, tenant: str) -> Embedder: ...
