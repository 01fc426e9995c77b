"""Keeps arrays in a cache, under a digest of all that they depend on."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from memoryd_server.ports.cache import Cache

Arrays = Sequence[NDArray[Any]]

_CHECK_BYTES = 8
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[tuple[list[int], bytes]]).decode


class ArrayCache:
    def __init__(self, cache: Cache, store_identity: str) -> None:
        self.lookups: Counter[str] = Counter()
        self._cache = cache
        # Stores may share a Redis, and releases may differ in what they compute.
        self._origin = store_identity, version("memoryd")

    def recall(
        self,
        tenant: str,
        question: tuple[Any, ...],
        dtype: str,
        compute: Callable[[], Arrays],
        lasting: Callable[[], bool] = lambda: True,
    ) -> Arrays:
        """What `compute` gave for this question before, or gives now. `lasting` is asked after."""
        key = sha256(_encode((self._origin, tenant, dtype, question))).digest()
        value = self._cache.get(key)
        if value is not None and (arrays := _unpacked(key, value, dtype)) is not None:
            self.lookups["hit"] += 1
            return arrays
        self.lookups["miss"] += 1
        arrays = compute()
        if not lasting():
            return arrays
        body = _encode([(array.shape, np.asarray(array, dtype).tobytes()) for array in arrays])
        self._cache.put(key, xxh3_64_digest(key + body) + body)
        return arrays


def _unpacked(key: bytes, value: bytes, dtype: str) -> Arrays | None:
    """The checksum covers the key, so a value that strayed from another key is damaged too."""
    check, body = value[:_CHECK_BYTES], value[_CHECK_BYTES:]
    if check != xxh3_64_digest(key + body):
        return None
    try:
        return [np.frombuffer(data, dtype).reshape(shape).copy() for shape, data in _decode(body)]
    except (msgspec.DecodeError, ValueError):
        return None
