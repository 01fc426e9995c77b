"""The calls that move snapshots between a server and files, in bounded memory."""

import dataclasses
import os
import stat
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from memoryd.connection import Calls, Connection
from memoryd.errors import DataLossError
from memoryd.files import Progress, download_to, upload
from memoryd.v1 import snapshot_service_pb2 as pb


@dataclass(slots=True)
class Snapshot:
    """A snapshot that was saved or restored."""

    memory_count: int
    revision: int
    total_bytes: int
    # Of a saved one: starts a watch of any of the tenant's spaces just after it.
    watch_token: str = ""


class SnapshotCalls(Calls):
    async def save_snapshot(
        self,
        path: str | PathLike[str],
        *,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> Snapshot:
        """Saves the whole tenant. The file appears, or is replaced, only once it is complete.

        The server's work grows with the tenant, so only this `timeout` bounds the waits.
        """
        connection = dataclasses.replace(self._connection, timeout=timeout)
        return await download_to(connection, Path(path), partial(_download, connection, progress))

    async def restore_snapshot(
        self,
        path: str | PathLike[str],
        *,
        replace: bool = False,
        progress: Progress | None = None,
        timeout: float | None = None,
    ) -> Snapshot:
        """Loads a snapshot, whole or not at all. A tenant that holds data takes `replace`.

        It is not retried: a restore has no request id, and a second could erase newer writes.
        """
        connection = dataclasses.replace(self._connection, timeout=timeout)
        with (
            Path(path).open("rb") as file,
            connection.stream("SnapshotService/Restore", pb.RestoreResponse) as stream,
        ):
            status = os.fstat(file.fileno())
            total = status.st_size if stat.S_ISREG(status.st_mode) else 0
            request_of = partial(pb.RestoreRequest, replace=replace)
            response, sent = await upload(connection, stream, file, request_of, total, progress)
        return Snapshot(response.memory_count, response.revision, sent)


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
