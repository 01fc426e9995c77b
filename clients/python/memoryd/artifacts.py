"""The calls that move artifacts, in bounded memory and checked by SHA-256."""

import hashlib
import io
import tempfile
from collections.abc import AsyncGenerator, Iterable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Self

from memoryd.arguments import build, new_request_id, one_or_many
from memoryd.connection import Calls
from memoryd.errors import DataLossError, invalid
from memoryd.files import CHUNK_BYTES, Progress, download_to, upload
from memoryd.times import decode_time
from memoryd.v1 import artifact_service_pb2 as pb

# A path, or a file that is open in binary mode.
File = str | PathLike[str] | IO[bytes]
Source = bytes | bytearray | memoryview | File


@dataclass(slots=True)
class Artifact:
    """What is known about stored bytes. `memory_id` is empty unless they are attached to one."""

    key: str
    memory_id: str
    mime_type: str
    size: int
    sha256: str
    uri: str
    create_time: datetime

    @classmethod
    def decode(cls, message: pb.Artifact) -> Self:
        return cls(
            message.key,
            message.memory_id,
            message.mime_type,
            message.size,
            message.sha256,
            message.uri,
            decode_time(message.create_time),
        )


class ArtifactCalls(Calls):
    async def put_artifact(
        self,
        source: Source,
        *,
        key: str = "",
        memory_id: str = "",
        mime_type: str = "",
        sha256: str = "",
        progress: Progress | None = None,
    ) -> Artifact:
        """Stores bytes, the file at a path, or the rest of an open file, whole or not at all.

        It replaces the artifact with its key. A given `sha256` must match.
        """
        artifact = build(
            pb.Artifact,
            # Made here, so that a retry cannot store a second copy under another key.
            key=key or new_request_id(),
            memory_id=memory_id,
            mime_type=mime_type,
            sha256=sha256,
        )
        wait = self._connection.transport.wait
        with ExitStack() as opened:
            file = await wait(_rereadable, source, opened)
            start = file.tell()
            # Told both first, the server refuses bytes that are cut short or changed on the way.
            artifact.size, digest = await wait(_measure, file)
            artifact.sha256 = sha256 or digest
            header = build(pb.UploadRequest, space=self._space, artifact=artifact)
            return await self._connection.retrying(
                partial(self._upload, header, file, start, progress)
            )

    async def get_artifact(self, key: str) -> bytes:
        """An artifact's bytes. For one too large to hold, use `download_artifact`."""

        async def attempt() -> bytes:
            buffer = io.BytesIO()
            await self._download(key, None, buffer)
            return buffer.getvalue()

        return await self._connection.retrying(attempt)

    async def download_artifact(
        self, key: str, destination: File, *, progress: Progress | None = None
    ) -> Artifact:
        """Writes an artifact to a path, which appears once it is verified, or to an open file."""
        download = partial(self._download, key, progress)
        if isinstance(destination, (str, PathLike)):
            return await download_to(self._connection, Path(destination), download)
        return await download(destination)

    async def artifacts(
        self, prefix: str = "", *, memory_id: str = ""
    ) -> AsyncGenerator[Artifact, None]:
        """The artifacts whose keys start with `prefix`, by key. Pages load as needed."""
        request = build(
            pb.ListArtifactsRequest, space=self._space, prefix=prefix, memory_id=memory_id
        )
        async for page in self._connection.pages("ListArtifacts", request):
            for each in page.artifacts:
                yield Artifact.decode(each)

    async def delete_artifacts(self, keys: str | Iterable[str], *, request_id: str = "") -> int:
        """Erases one artifact or many, and returns how many existed."""
        request = build(
            pb.DeleteArtifactsRequest,
            space=self._space,
            keys=one_or_many("keys", keys),
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call("DeleteArtifacts", request)
        return int(response.deleted_count)

    async def _upload(
        self, header: pb.UploadRequest, file: IO[bytes], start: int, progress: Progress | None
    ) -> Artifact:
        connection, size = self._connection, header.artifact.size
        file.seek(start)
        with connection.stream("ArtifactService/Upload", pb.UploadResponse) as stream:
            stream.send(header.SerializeToString())
            response, _ = await upload(connection, stream, file, pb.UploadRequest, size, progress)
        return Artifact.decode(response.artifact)

    async def _download(self, key: str, progress: Progress | None, file: IO[bytes]) -> Artifact:
        request = build(pb.DownloadRequest, space=self._space, key=key)
        parts = self._connection.responses("ArtifactService/Download", pb.DownloadResponse, request)
        described, digest, done = pb.Artifact(), hashlib.sha256(), 0
        async with aclosing(parts):
            async for part in parts:
                described.MergeFrom(part.artifact)
                chunk = part.chunk
                await self._connection.transport.wait(_write_all, file, chunk)
                digest.update(chunk)
                done += len(chunk)
                if progress:
                    progress(done, described.size)
        if (done, digest.hexdigest()) != (described.size, described.sha256.lower()):
            raise DataLossError(f"the bytes of {key!r:.60} do not match their size or SHA-256")
        return Artifact.decode(described)


def _rereadable(source: Source, opened: ExitStack) -> IO[bytes]:
    """The source as a file that can seek. What comes from a pipe is kept on disk."""
    if isinstance(source, (bytes, bytearray, memoryview)):
        return io.BytesIO(source)
    if isinstance(source, (str, PathLike)):
        source = opened.enter_context(Path(source).open("rb"))  # noqa: SIM115
    if not (hasattr(source, "read") and isinstance(source.read(0), bytes)):
        raise invalid("source", f"must be bytes, a path or a binary file, not {source!r:.60}")
    if hasattr(source, "seekable") and source.seekable():
        return source
    spool = opened.enter_context(tempfile.SpooledTemporaryFile(CHUNK_BYTES))  # noqa: SIM115
    while chunk := source.read(CHUNK_BYTES):
        spool.write(chunk)
    spool.seek(0)
    return spool


def _measure(file: IO[bytes]) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    while chunk := file.read(CHUNK_BYTES):
        size += len(chunk)
        digest.update(chunk)
    return size, digest.hexdigest()


def _write_all(file: IO[bytes], chunk: bytes) -> None:
    """An unbuffered file may take only a part. Some file-like objects return no count."""
    while chunk:
        chunk = chunk[file.write(chunk) or len(chunk) :]
