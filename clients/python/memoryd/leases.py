"""Shares one private server among the processes that open a folder.

The kernel releases a file lock however its holder ends, so three of them stand in for process ids:

- `gate` is held by whoever is joining or leaving, and by a server until it is ready.
- `users` is shared by the clients. The server waits to have it alone, and then stops.
- `server` is held by the server, and holds its settings.
"""

import fcntl
import hashlib
import json
import os
import re
import stat
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from memoryd.errors import FailedPreconditionError

# sun_path holds 104 bytes on macOS and 108 on Linux, and gRPC reads an address as a URI.
_USABLE_SOCKET = re.compile(r"[\w./-]{1,100}", re.ASCII)


class Lease:
    """Keeps a folder's server running until it is closed or dropped, or its process ends."""

    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self._folder, self._locks = folder, folder / "embedded"
        self._settings = settings
        self._socket = _socket_in(self._locks)
        self.address = f"unix:{self._socket}"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _make_private(self._locks)
        with self._gate() as gate:
            self._users = self._open("users")
            try:
                fcntl.flock(self._users, fcntl.LOCK_SH)
                self._join(gate)
            except BaseException:
                self._users.close()
                raise

    def revive(self) -> None:
        """Starts the server again if it has died. Without its folder, it stays unavailable."""
        with suppress(OSError), self._gate() as gate:
            if not self._users.closed:
                self._join(gate)

    def close(self) -> None:
        """The last to leave waits for the server to let go of the folder."""
        if self._users.closed:
            return
        try:
            with self._gate():
                self._users.close()
                with self._open("users") as users:
                    # Only a server that is stopping keeps a sharer out.
                    last = _take(users, fcntl.LOCK_EX) or not _take(users, fcntl.LOCK_SH)
                if last:
                    with self._open("server") as server:
                        fcntl.flock(server, fcntl.LOCK_EX)
        except FileNotFoundError:
            # The folder was removed. The server has the lock's file open, and still stops.
            self._users.close()

    def _open(self, name: str) -> BinaryIO:
        return (self._locks / name).open("a+b", buffering=0)

    @contextmanager
    def _gate(self) -> Iterator[BinaryIO]:
        with self._open("gate") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            try:
                yield gate
            finally:
                # Closing alone would leave it locked if another thread had forked meanwhile.
                fcntl.flock(gate, fcntl.LOCK_UN)

    def _join(self, gate: BinaryIO) -> None:
        with self._open("server") as server:
            if _take(server, fcntl.LOCK_EX):
                self._start(gate, server)
            server.seek(0)
            running = json.load(server)
        for name, value in self._settings.items():
            if running[name] != value:
                raise FailedPreconditionError(
                    f"{self._folder} is open with the {name} {running[name]!r}, not {value!r}. "
                    f"Leave {name} out, or close its other clients."
                )
        self._settings = running

    def _start(self, gate: BinaryIO, server: BinaryIO) -> None:
        _make_private(self._socket.parent)
        with self._open("users") as users, self._open("log") as log:
            log.truncate(0)
            locks = {"gate": gate.fileno(), "users": users.fileno(), "server": server.fileno()}
            orders = {"data": str(self._folder), "socket": str(self._socket), **self._settings}
            process = subprocess.Popen(
                [sys.executable, "-Pm", "memoryd_server.local.private", json.dumps(orders | locks)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=list(locks.values()),
                # Ctrl-C in one client's terminal must not stop the server of the others.
                start_new_session=True,
                # Calls are the unit of parallel work, as in `memoryd serve`.
                env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ},
            )
            assert process.stdout
            with process.stdout:
                try:
                    ready = process.stdout.readline()
                except BaseException:
                    # The gate is about to open, and nobody may find a server half started.
                    process.kill()
                    process.wait()
                    raise
            if not ready:
                process.wait()
                log.seek(0)
                cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise FailedPreconditionError(f"cannot start a server on {self._folder}: {cause}")
        threading.Thread(target=process.wait, name="memoryd-reaper", daemon=True).start()


def _take(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _socket_in(folder: Path) -> Path:
    if not _USABLE_SOCKET.fullmatch(str(folder / "socket")):
        # Not TMPDIR, which may be long, and may differ between the processes.
        digest = hashlib.sha256(bytes(folder)).hexdigest()[:32]
        folder = Path(f"/tmp/memoryd-{os.geteuid()}-{digest}")
    return folder / "socket"


def _make_private(folder: Path) -> None:
    """The server asks for no key, so this folder is all that keeps other users out."""
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        raise FailedPreconditionError(f"{folder} must be a folder of your own, and not a link")
    folder.chmod(0o700)
