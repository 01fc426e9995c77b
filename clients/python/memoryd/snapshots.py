"""Moves snapshots between a server and files, in bounded memory."""

import os
import stat
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from memoryd.connection import Connection, Outage
from memoryd.errors import DataLossError, MemorydError
from memoryd.results import Snapshot
from memoryd.v1 import snapshot_service_pb2 as pb

# Takes the bytes done and the total, which is 0 when it is not known.
Progress = Callable[[int, int], object]

_CHUNK_BYTES = 1024 * 1024


async def save(connection: Connection, path: Path, progress: Progress | None) -> Snapshot:
    async def attempt() -> Snapshot:
        with _replacing(path) as file:
            snapshot = await _download(connection, file, progress)
            await connection.transport.wait(_sync, file)
        return snapshot

    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced, and what was written to it cannot be taken back.
        with path.open("wb") as file:
            return await _download(connection, file, progress)
    return await _retrying(connection, attempt)


async def restore(
    connection: Connection, path: Path, replace: bool, progress: Progress | None
) -> Snapshot:
    """Not retried: a restore has no request id, and a second one could erase newer writes."""
    wait = connection.transport.wait
    with (
        path.open("rb") as file,
        connection.stream("SnapshotService/Restore", pb.RestoreResponse) as stream,
    ):
        status = os.fstat(file.fileno())
        total = status.st_size if stat.S_ISREG(status.st_mode) else 0
        done = 0
        while chunk := await wait(file.read, _CHUNK_BYTES):
            request = pb.RestoreRequest(chunk=chunk, replace=replace)
            if not await wait(stream.send, request.SerializeToString()):
                break
            done += len(chunk)
            if progress:
                progress(done, total)
        stream.finish()
        response = await wait(stream.expect)
        await wait(stream.drain)
    return Snapshot(response.memory_count, response.revision, done)


async def _retrying(connection: Connection, attempt: Callable[[], Awaitable[Snapshot]]) -> Snapshot:
    outage = None
    while True:
        try:
            return await attempt()
        except MemorydError as failure:
            outage = outage or Outage(connection)
            await outage.pause_or_raise(failure)


async def _download(connection: Connection, file: BinaryIO, progress: Progress | None) -> Snapshot:
    wait = connection.transport.wait
    with connection.stream("SnapshotService/Save", pb.SaveResponse) as stream:
        stream.send(pb.SaveRequest().SerializeToString())
        stream.finish()
        first = await wait(stream.expect)
        part: pb.SaveResponse | None = first
        done = 0
        while part is not None:
            done += await wait(file.write, part.chunk)
            if progress:
                progress(done, first.total_bytes)
            part = await wait(stream.receive)
    if done != first.total_bytes:
        raise DataLossError(f"the snapshot ended at {done:,} of {first.total_bytes:,} bytes")
    return Snapshot(first.memory_count, first.revision, done)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file, private to its owner, that takes the name `path` only if the block ends well."""
    target = path.resolve()
    try:
        descriptor, name = tempfile.mkstemp(".partial", ".memoryd-", target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
