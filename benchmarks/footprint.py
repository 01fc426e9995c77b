"""What a process uses, as Linux reports it."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import grpc

from benchmarks.options import scratch
from benchmarks.servers import memoryd_server


@contextmanager
def measured(
    options: argparse.Namespace, flags: Sequence[str]
) -> Iterator[tuple[grpc.Channel, int, Path]]:
    """A server without an embedder: a channel to it, its process id, and a scratch folder."""
    with (
        scratch(options) as folder,
        memoryd_server(folder, "--embedder=none", *flags) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        grpc.channel_ready_future(channel).result(60)
        yield channel, server.pid, folder


def anonymous_mib(pid: int) -> float:
    """Resident memory that no file backs, and that the system therefore cannot take back."""
    return _mib(pid, "RssAnon")


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Peak:
    """Of resident memory, from now on. The kernel keeps it, so no short one is missed."""

    def __init__(self, pid: int) -> None:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        self._pid, self._start = pid, _mib(pid, "VmRSS")

    def __str__(self) -> str:
        growth = _mib(self._pid, "VmHWM") - self._start
        return f"the server's peak was {growth:.0f} MiB above its {self._start:.0f} MiB"


def _mib(pid: int, name: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) / 1024
