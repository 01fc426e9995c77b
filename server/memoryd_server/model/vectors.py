"""A memory's vectors, as arrays and as fields."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.errors import Failure, invalid, over_limit, quoted

Floats = NDArray[np.float32]

FIELDS = ("vector", "extra_vectors", "vector_model", "vector_digest")


def array(values: Sequence[float]) -> Floats:
    return np.asarray(values, np.float32)


def of(memory: Memory) -> list[Floats]:
    """A row for each window."""
    first, extras = memory.vector, memory.extra_vectors
    if not first:
        return []
    return [array(first), *(array(extra.values) for extra in extras)] if extras else [array(first)]


def check_size(field: str, vector: Floats, size: int) -> None:
    """A size of 0 admits any."""
    if size and len(vector) != size:
        raise Failure(
            error_pb2.ERROR_REASON_VECTOR_SIZE_MISMATCH,
            f"{field} has {len(vector)} numbers, but the space's vectors have {size}",
        )
    if len(vector) > limits.VECTOR_SIZE:
        raise over_limit(field, limits.VECTOR_SIZE, "numbers")


def finite(rows: Iterable[Any]) -> bool:
    """Of many at once, since numpy would hand the interpreter to another thread for each."""
    return bool(np.isfinite(np.frombuffer(b"".join(rows), np.float32)).all())


def check_finite(rows: Sequence[Floats]) -> None:
    if not finite(rows):
        raise invalid("extra_vectors" if finite(rows[:1]) else "vector", "holds NaN or infinity")


def normalise(memory: Memory, model: str, size: int) -> list[Floats]:
    """Checks a memory's vectors against its space, and returns them for `check_finite`."""
    rows = of(memory)
    if not rows:
        if memory.extra_vectors:
            raise invalid("extra_vectors", "needs vector to be set too")
        clear(memory)
        return rows
    label = memory.vector_model
    if label and label != model:
        source = quoted(model) if model else "its callers"
        raise Failure(
            error_pb2.ERROR_REASON_MODEL_MISMATCH,
            f"vector_model is {quoted(label)}, but the space's vectors come from {source}. "
            "Leave the vector out, or use another space.",
        )
    check_size("vector", rows[0], size)
    for extra in rows[1:]:
        check_size("extra_vectors", extra, len(rows[0]))
    memory.vector_digest = digest(memory) if label else ""
    return rows


def unit(rows: Floats) -> Floats:
    """Each row at length 1. A zero row stays zero."""
    # Squares of 32-bit floats can overflow or vanish, and cannot in 64 bits.
    wide = rows.astype(np.float64)
    lengths = np.sqrt(np.vecdot(wide, wide))[..., None]
    wide /= lengths + (lengths == 0)
    return wide.astype(np.float32)


def direction(query: Floats) -> Floats:
    """As `unit`, for the vector of a search, which must have one."""
    wide = query.astype(np.float64)
    length = math.sqrt(wide.dot(wide))
    if not length:
        raise invalid("vector", "is all zeros, which is near to nothing")
    if not math.isfinite(length):
        raise invalid("vector", "holds NaN or infinity")
    wide /= length
    return wide.astype(np.float32)


def rounded(cosines: NDArray[Any]) -> NDArray[np.float64]:
    """Further digits are rounding noise, and would put a vector's cosine to itself below 1."""
    wide = cosines.astype(np.float64).round(6)
    return np.minimum(wide, 1.0, out=wide)


def attach(memory: Memory, rows: Sequence[Floats], model: str) -> None:
    """Gives a memory the vectors that a model computed from its content."""
    clear(memory)
    memory.vector.extend(rows[0].tolist())
    for row in rows[1:]:
        memory.extra_vectors.add(values=row.tolist())
    memory.vector_model = model


def keep_own(memory: Memory, old: Memory) -> bool:
    """Gives a new version the caller's own vectors of the old, if they are of the same content."""
    kept = bool(old.vector) and not old.vector_model and old.content == memory.content
    if kept:
        attach(memory, of(old), "")
    return kept


def clear(memory: Memory) -> None:
    strip(memory)
    memory.vector_model = ""


def strip(memory: Memory) -> None:
    """Leaves out what a caller gets only by asking `with_vectors`."""
    memory.ClearField("vector")
    memory.ClearField("extra_vectors")
    memory.ClearField("vector_digest")


def digest(memory: Memory) -> str:
    content = xxhash.xxh3_64_hexdigest(memory.content.encode())
    return f"{content}-{xxhash.xxh3_64_hexdigest(array(memory.vector).tobytes())}"


def outdated(memory: Memory, known_digest: str) -> bool:
    """Whether the memory has the digest's vector, but no longer its content."""
    content, _, vector = digest(memory).partition("-")
    known_content, _, known_vector = known_digest.partition("-")
    return vector == known_vector and content != known_content
