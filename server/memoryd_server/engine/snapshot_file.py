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
from memoryd_server.errors import Failure, over_limit
from memoryd_server.model.messages import check_fields

FORMAT_VERSION = 1

_MAGIC = b"memoryd snapshot"
_NUMBER = struct.Struct("<I")
_HEADER_BYTES = len(_MAGIC) + _NUMBER.size
_DIGEST_BYTES = hashlib.sha256().digest_size
_BLOCK_BYTES = 16 * limits.MIB
_FREE_BYTES = limits.MIB
_UNREADABLE = "has a block that cannot be read"


def refused(cause: str) -> Failure:
    return Failure(error_pb2.ERROR_REASON_INVALID_SNAPSHOT, f"the snapshot {cause}")


def write(file: IO[bytes], blocks: Iterable[SnapshotBlock]) -> None:
    digest, compressor = hashlib.sha256(), zstandard.ZstdCompressor(level=1)

    def put(data: bytes) -> None:
        digest.update(data)
        file.write(data)

    put(_MAGIC + _NUMBER.pack(FORMAT_VERSION))
    for block in blocks:
        data = block.SerializeToString()
        # The padding keeps whatever a tenant holds within the limit that `receive` sets.
        packed = compressor.compress(data).ljust(len(data) // limits.SNAPSHOT_EXPANSION + 1, b"\0")
        put(_NUMBER.pack(len(packed)))
        put(packed)
    put(_NUMBER.pack(0))
    file.write(digest.digest())


def receive(file: IO[bytes], chunks: Iterable[bytes]) -> None:
    """Copies a snapshot into a file, and verifies its header, its checksum and its size."""
    digest, header, tail = hashlib.sha256(), b"", b""
    for chunk in chunks:
        if len(header) < _HEADER_BYTES:
            header = (header + chunk)[:_HEADER_BYTES]
            _check_header(header)
        file.write(chunk)
        if file.tell() > limits.SNAPSHOT_BYTES:
            raise over_limit("the snapshot", limits.SNAPSHOT_BYTES, "bytes")
        tail += chunk
        digest.update(tail[:-_DIGEST_BYTES])
        tail = tail[-_DIGEST_BYTES:]
    if digest.digest() != tail or file.tell() < _HEADER_BYTES + _NUMBER.size + _DIGEST_BYTES:
        raise refused("is truncated or altered: its checksum does not match")
    _check_unpacked_size(file)


def _check_unpacked_size(file: IO[bytes]) -> None:
    """Each frame states its size, and unpacks to no more."""
    room, total = _FREE_BYTES + limits.SNAPSHOT_EXPANSION * file.tell(), 0
    for _, size in _frames(file):
        total += size
        if total > limits.SNAPSHOT_BYTES:
            raise over_limit("the snapshot, unpacked,", limits.SNAPSHOT_BYTES, "bytes")
        if total > room:
            raise over_limit("the snapshot, unpacked,", limits.SNAPSHOT_EXPANSION, "times its size")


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


def _frames(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each with its unpacked size."""
    file.seek(_HEADER_BYTES)
    try:
        while length := _NUMBER.unpack(file.read(_NUMBER.size))[0]:
            packed = file.read(min(length, _BLOCK_BYTES))
            size = zstandard.frame_content_size(packed)
            if length > _BLOCK_BYTES or not 0 <= size <= _BLOCK_BYTES:
                raise refused(f"has a block over the limit of {_BLOCK_BYTES:,} bytes")
            yield packed, size
    except (struct.error, zstandard.ZstdError):
        raise refused(_UNREADABLE) from None
    if len(file.read(_DIGEST_BYTES + 1)) != _DIGEST_BYTES:
        raise refused("has data after its last block")


def read(file: IO[bytes]) -> Iterator[SnapshotBlock]:
    """The blocks of a file that `receive` has accepted."""
    decompressor = zstandard.ZstdDecompressor()
    try:
        for packed, _ in _frames(file):
            data = decompressor.decompress(packed, allow_extra_data=True)
            check_fields("a block of the snapshot", data, SnapshotBlock.DESCRIPTOR)
            yield SnapshotBlock.FromString(data)
    except (zstandard.ZstdError, DecodeError):
        raise refused(_UNREADABLE) from None
