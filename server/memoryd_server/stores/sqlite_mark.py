"""A witness beside the SQLite file: it says that there is a store, and how far that had come.

SQLite takes a lost or damaged write-ahead log for one that ended there, and says nothing. The mark
is written after each commit and never synced, so it may lag behind the store but cannot lead it.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

from memoryd_server.errors import Failure
from memoryd_server.files import private
from memoryd_server.stores import bodies

NAME = "memoryd.mark"

_FORMAT_VERSION = 1
_FIELDS = struct.Struct("<IQ")


def commits(folder: Path) -> int:
    """How many the store must hold. A mark that cannot be read claims none."""
    with suppress(FileNotFoundError, Failure, struct.error):
        version, count = _FIELDS.unpack(bodies.unseal((folder / NAME).read_bytes()))
        return int(count) if version == _FORMAT_VERSION else 0
    return 0


class Mark:
    def __init__(self, folder: Path) -> None:
        self._file = private(folder / NAME, os.O_WRONLY | os.O_CREAT)

    def set(self, count: int) -> None:
        # The commit is durable whether or not this succeeds.
        with suppress(OSError):
            os.pwrite(self._file, bodies.seal(_FIELDS.pack(_FORMAT_VERSION, count)), 0)

    def close(self) -> None:
        os.close(self._file)
