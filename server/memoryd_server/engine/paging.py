"""Page sizes and page tokens."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import msgspec

from memoryd.v1 import error_pb2
from memoryd.v1.memory_pb2 import Memory
from memoryd_server.errors import Failure, check_count
from memoryd_server.model import vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Position, Space
from memoryd_server.ports.store import Reader

T = TypeVar("T")

_DEFAULT_SIZE = 100
_SEAL_BYTES = 8


def page_size(given: int, limit: int) -> int:
    check_count("page_size", given, limit)
    return given or _DEFAULT_SIZE


def first_page(
    items: Iterable[T], size: int, bytes_of: Callable[[T], int] = lambda _: 0
) -> tuple[list[T], bool]:
    """As many as fit in a page and in a response, and whether more follow."""
    batches = by_bytes(islice(items, size + 1), bytes_of)
    page = next(batches, [])
    return page[:size], len(page) > size or next(batches, None) is not None


def first_memories(
    memories: Iterable[Memory], size: int, with_vectors: bool
) -> tuple[list[Memory], bool]:
    return first_page((shown(memory, with_vectors) for memory in memories), size, Memory.ByteSize)


def shown(memory: Memory, with_vectors: bool) -> Memory:
    if with_vectors or not memory.vector:
        return memory
    vectors.strip(memory)
    # A copy frees the vectors' memory, which clearing a field does not.
    return Memory.FromString(memory.SerializeToString())


class Tokens:
    """Tokens that fit only one request. The seal catches mistakes; a token grants nothing."""

    def __init__(self, *request: Any) -> None:
        self._request = msgspec.msgpack.encode(request)

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._request + payload).digest()[:_SEAL_BYTES]

    def write(self, position: Any) -> str:
        payload = msgspec.msgpack.encode(position)
        return base64.urlsafe_b64encode(self._seal(payload) + payload).decode()

    def open(self, token: str, kind: type[T]) -> T | None:
        """None unless the token fits."""
        with suppress(ValueError, msgspec.DecodeError):
            raw = base64.b64decode(token, b"-_", validate=True)
            if raw[:_SEAL_BYTES] == self._seal(raw[_SEAL_BYTES:]):
                position = msgspec.msgpack.decode(raw[_SEAL_BYTES:], type=kind)
                # Anyone can make a seal, and a store takes no wider numbers.
                if _fits_a_store(position):
                    return position
        return None

    def read(self, token: str, kind: type[T]) -> T | None:
        position = self.open(token, kind)
        if position is not None or not token:
            return position
        raise _unfit()


class SpaceTokens:
    """Page tokens that also fit only the history that the space had when they were written."""

    def __init__(self, reader: Reader, space: Space | None, token: str, *request: Any) -> None:
        """Refuses the request's token if it does not fit. The reader is not used afterwards."""
        self._tokens = Tokens(space and (space.tenant, space.number), *request)
        self._position = space and space.position
        given = self._tokens.read(token, tuple[Position, Any])
        if given and not (space and reader.descends(space, given[0])):
            raise _unfit()

    def write(self, place: Any) -> str:
        return self._tokens.write((self._position, place))

    def read(self, token: str, kind: type[T]) -> T | None:
        given = self._tokens.read(token, tuple[Position, kind])  # type: ignore[valid-type]
        return given[1] if given else None


def _fits_a_store(value: object) -> bool:
    if isinstance(value, dict):
        # A bare digest is never sent to the store.
        return all(_fits_a_store(each) for each in value.values() if isinstance(each, tuple))
    if isinstance(value, tuple):
        return all(map(_fits_a_store, value))
    return not isinstance(value, int) or abs(value) < 2**63


def _unfit() -> Failure:
    return Failure(
        error_pb2.ERROR_REASON_INVALID_PAGE_TOKEN,
        "page_token is damaged, too old, from another request or from before a restore. "
        "List again from the start.",
    )
