"""Page sizes and page tokens."""

import base64
import hashlib
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeVar

import msgspec

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure, invalid, over_limit

T = TypeVar("T")

_DEFAULT_SIZE = 100
_SEAL_BYTES = 8


def page_size(given: int, limit: int) -> int:
    if given < 0:
        raise invalid("page_size", "must not be negative")
    if given > limit:
        raise over_limit("page_size", limit, "items")
    return given or _DEFAULT_SIZE


def first_page(items: Iterable[T], size: int) -> tuple[list[T], bool]:
    """The page, and whether another follows."""
    page = list(islice(items, size + 1))
    return page[:size], len(page) > size


class Tokens:
    """Tokens that fit only one request. The seal catches mistakes; a token grants nothing."""

    def __init__(self, *request: Any) -> None:
        self._request = msgspec.msgpack.encode(request)

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._request + payload).digest()[:_SEAL_BYTES]

    def write(self, position: Any) -> str:
        payload = msgspec.msgpack.encode(position)
        return base64.urlsafe_b64encode(self._seal(payload) + payload).decode()

    def read(self, token: str, kind: type[T]) -> T | None:
        if not token:
            return None
        try:
            raw = base64.b64decode(token, b"-_", validate=True)
            if raw[:_SEAL_BYTES] == self._seal(raw[_SEAL_BYTES:]):
                return msgspec.msgpack.decode(raw[_SEAL_BYTES:], type=kind)
        except (ValueError, msgspec.DecodeError):
            pass
        raise Failure(
            error_pb2.ERROR_REASON_INVALID_PAGE_TOKEN,
            "page_token is damaged, or is from another request or from before a restore. "
            "List again from the start.",
        )
