"""A file between the store and a client, so that no transaction waits on a client."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from memoryd.v1 import error_pb2
from memoryd_server.errors import Failure


@contextmanager
def spool(folder: Path) -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Failure(error_pb2.ERROR_REASON_STORAGE_FULL, "the server's disk is full") from error
