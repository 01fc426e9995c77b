"""Downloads that take a file's name only once they are whole."""

import os
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from memoryd.connection import Connection

_T = TypeVar("_T")

# Takes the bytes done and the total, which is 0 when it is not known.
Progress = Callable[[int, int], object]

CHUNK_BYTES = 1024 * 1024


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
