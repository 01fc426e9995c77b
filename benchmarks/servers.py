"""Runs a server as a process of its own, on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
MEMORYD = Path(sys.executable).with_name("memoryd")
_PATIENCE_SECONDS = 600


def environment() -> dict[str, str]:
    """Without what could change a program's defaults, or point it at someone's real store."""
    left_out = ("MEMORYD_", "CHROMA_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)}


class Server:
    """Runs inside its `with` block. `{port}` in its command stands for a free one."""

    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        with socket.create_server((HOST, 0)) as listener:
            self._port: int = listener.getsockname()[1]
        self.address = f"{HOST}:{self._port}"
        self._command = [str(each).replace("{port}", str(self._port)) for each in command]
        self.folder, self._log = folder, folder / "server.log"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """Returns once the port takes connections."""
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=environment()
            )
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._listening():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                ending = self._log.read_text()[-2000:]
                raise RuntimeError(f"{self._command[0]} did not start:\n{ending}")
            time.sleep(0.01)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_PATIENCE_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0


def memoryd_server(
    folder: Path, *flags: str, module: Sequence[str] = ("memoryd_server",)
) -> Server:
    """`module` is what Python runs, with any arguments of its own."""
    options = f"--data={folder / 'data'}", f"--listen={HOST}:{{port}}"
    return Server([sys.executable, "-m", *module, "serve", *options, *flags], folder)
