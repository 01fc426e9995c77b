"""The snapshot file format, which docs/snapshots.md describes."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import zstandard
from google.protobuf.message import DecodeError

from memoryd.v1 import error_pb2
from memoryd.v1.snapshot_service_pb2 import SnapshotBlock
from memoryd_server import limits
from memoryd_server.errors import Failure

FORMAT_VERSION = 1

_MAGIC = b"memoryd snapshot"
_NUMBER = struct.Struct("<I")
_HEADER_BYTES = len(_MAGIC) + _NUMBER.size
_DIGEST_BYTES = hashlib.sha256().digest_size
_BLOCK_BYTES = 16 * limits.MIB


def refused(cause: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_INVALID_SNAPSHOT, f"the snapshot {cause}")


def write(file: IO[bytes], blocks: Iterable[SnapshotBlock]) -> None:
    digest, compressor = hashlib.sha256(), zstandard.ZstdCompressor(level=1)

    def put(data: bytes) -> None:
        digest.update(data)
        file.write(data)

    put(_MAGIC + _NUMBER.pack(FORMAT_VERSION))
    for block in blocks:
        packed = compressor.compress(block.SerializeToString())
        put(_NUMBER.pack(len(packed)))
        put(packed)
    put(_NUMBER.pack(0))
    file.write(digest.digest())


def receive(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    """Copies a snapshot into a file, and verifies its header and its checksum."""
    digest, header, tail = hashlib.sha256(), b"", b""
    for chunk in chunks:
        if len(header) < _HEADER_BYTES:
            header = (header + chunk)[:_HEADER_BYTES]
            _check_header(header)
        file.write(chunk)
        if file.tell() > limits.SNAPSHOT_BYTES:
            raise refused(f"is over the limit of {limits.SNAPSHOT_BYTES:,} bytes")
        tail += chunk
        digest.update(tail[:-_DIGEST_BYTES])
        tail = tail[-_DIGEST_BYTES:]
    if digest.digest() != tail or file.tell() < _HEADER_BYTES + _NUMBER.size + _DIGEST_BYTES:
        raise refused("is truncated or altered: its checksum does not match")


def _check_header(header: bytes) -> None:
    if not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise refused("does not start as a memoryd snapshot does")
    if len(header) == _HEADER_BYTES:
        (version,) = _NUMBER.unpack_from(header, len(_MAGIC))
        if version != FORMAT_VERSION:
            raise refused(
                f"has format version {version}, and this server reads version {FORMAT_VERSION}. "
                "Upgrade memoryd."
            )


def read(file: IO[bytes]) -> Iterator[SnapshotBlock]:
    """The blocks of a file that `receive` has accepted."""
    file.seek(_HEADER_BYTES)
    decompressor = zstandard.ZstdDecompressor()
    try:
        while size := _NUMBER.unpack(file.read(_NUMBER.size))[0]:
            packed = file.read(min(size, _BLOCK_BYTES))
            if size > _BLOCK_BYTES or not 0 <= zstandard.frame_content_size(packed) <= _BLOCK_BYTES:
                raise refused(f"has a block over the limit of {_BLOCK_BYTES:,} bytes")
            yield SnapshotBlock.FromString(decompressor.decompress(packed))
    except (struct.error, zstandard.ZstdError, DecodeError):
        raise refused("has a block that cannot be read") from None
    if len(file.read(_DIGEST_BYTES + 1)) != _DIGEST_BYTES:
        raise refused("has data after its last block")
