"""Moves snapshots between a server and files, in bounded memory."""

import os
import stat
from functools import partial
from pathlib import Path
from typing import BinaryIO

from memoryd.connection import Connection
from memoryd.errors import DataLossError
from memoryd.files import CHUNK_BYTES, Progress, download_to
from memoryd.results import Snapshot
from memoryd.v1 import snapshot_service_pb2 as pb


async def save(connection: Connection, path: Path, progress: Progress | None) -> Snapshot:
    return await download_to(connection, path, partial(_download, connection, progress))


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
        while chunk := await wait(file.read, CHUNK_BYTES):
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


async def _download(connection: Connection, progress: Progress | None, file: BinaryIO) -> Snapshot:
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
    return Snapshot(first.memory_count, first.revision, done, first.watch_token)
