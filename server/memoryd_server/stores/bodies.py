"""Messages as rows hold them: behind a checksum, since SQLite has none of its own."""

from typing import TypeVar

from google.protobuf.message import Message
from xxhash import xxh3_64_digest

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure

M = TypeVar("M", bound=Message)

_DIGEST_BYTES = 8


def damaged() -> Failure:
    message = "the store is damaged. Run `memoryd repair`, or restore a backup or a snapshot."
    return Failure(error_pb2.ERROR_REASON_STORAGE_CORRUPT, message)


def seal(data: bytes) -> bytes:
    return xxh3_64_digest(data) + data


def unseal(body: object) -> bytes:
    """In SQLite, damage can change a value's type too."""
    if isinstance(body, bytes) and body.startswith(xxh3_64_digest(data := body[_DIGEST_BYTES:])):
        return data
    raise damaged()


def pack(message: Message) -> bytes:
    return seal(message.SerializeToString())


def unpack(kind: type[M], body: object) -> M:
    return kind.FromString(unseal(body))
