"""How a long text is divided into windows, and how many it may have."""

import numpy as np
from numpy.typing import NDArray

from memoryd_server import limits
from memoryd_server.errors import over_limit
from memoryd_server.model.vectors import unit

# Neighbours share an eighth, so that a sentence cut by one window is whole in the next.
_OVERLAP_DIVISOR = 8
# The tags and lengths of a Vector message and of its packed values.
_VECTOR_FRAME_BYTES = 8


def window_starts(length: int, width: int) -> range:
    """Where the windows begin that cover `length` items. There is always one."""
    overlap = width // _OVERLAP_DIVISOR
    return range(0, max(length - overlap, 1), width - overlap)


def most_windows(text: str, vector_size: int) -> int:
    """How many vectors fit in one memory beside this text."""
    room = limits.MEMORY_BYTES - len(text.encode())
    return room // (4 * vector_size + _VECTOR_FRAME_BYTES)


def check_fit(text: str, windows: int, vector_size: int) -> None:
    if windows > (most := most_windows(text, vector_size)):
        raise over_limit("content", most, "embedding windows; split it into several memories")


def merged(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """One vector for all the windows of a query."""
    vector: NDArray[np.float32] = vectors[0] if len(vectors) == 1 else unit(vectors.sum(axis=0))
    return vector
