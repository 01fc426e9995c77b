"""Moves files over streams, in bounded memory. A download gets its name only once it is whole."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, TypeVar

from google.protobuf.message import Message

from memoryd.connection import Connection
from memoryd.streams import Stream

_T = TypeVar("_T")
_Response = TypeVar("_Response", bound=Message)

# Takes the bytes done and the total, which is 0 when it is not known.
Progress = Callable[[int, int], object]

CHUNK_BYTES = 1024 * 1024


async def upload(
    connection: Connection,
    stream: Stream[_Response],
    file: IO[bytes],
    request_of: Callable[..., Message],
    total: int,
    progress: Progress | None,
) -> tuple[_Response, int]:
    """Sends the rest of a file as requests' chunks. Returns the answer, and the bytes sent."""
    wait, done = connection.transport.wait, 0
    while chunk := await wait(file.read, CHUNK_BYTES):
        if not await wait(stream.send, request_of(chunk=chunk).SerializeToString()):
            break
        done += len(chunk)
        if progress:
            progress(done, total)
    stream.finish()
    response = await wait(stream.expect)
    await wait(stream.drain)
    return response, done


async def download_to(
    connection: Connection, path: Path, download: Callable[[BinaryIO], Awaitable[_T]]
) -> _T:
    async def attempt() -> _T:
        with _replacing(path) as file:
            result = await download(file)
            await connection.transport.wait(_sync, file)
        return result

    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced, and what was written to it cannot be taken back.
        with path.open("wb") as file:
            return await download(file)
    return await connection.retrying(attempt)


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
