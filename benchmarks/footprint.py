"""A memoryd server whose resident memory can be measured. It needs Linux."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import grpc
import platformdirs

from benchmarks.servers import HOST, free_port, serving


class Footprint:
    """The kernel keeps the peak, so no short one is missed."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        self.reset()

    def reset(self) -> None:
        (self._folder / "clear_refs").write_text("5")
        self._start = self._mib("VmRSS")

    def __str__(self) -> str:
        growth = self._mib("VmHWM") - self._start
        return f"the server's peak was {growth:.0f} MiB above its {self._start:.0f} MiB"

    def _mib(self, name: str) -> float:
        status = (self._folder / "status").read_text()
        return int(status.partition(f"{name}:")[2].split()[0]) / 1024


@contextmanager
def measured(flags: Sequence[str]) -> Iterator[tuple[grpc.Channel, Footprint, Path]]:
    """Also gives a scratch folder. The temporary folder may be in memory, so this one is not."""
    cache = platformdirs.user_cache_path("memoryd", ensure_exists=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        folder, port = Path(name), free_port()
        options = [f"--data={folder / 'data'}", f"--listen={HOST}:{port}", "--embedder=none"]
        command = [sys.executable, "-m", "memoryd_server", "serve", *options, *flags]
        with serving(command, port, folder) as pid, grpc.insecure_channel(f"{HOST}:{port}") as line:
            grpc.channel_ready_future(line).result(60)
            yield line, Footprint(pid), folder
