"""Optimises a copy of an Edge shard in a process that does not outlive its parent."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qdrant_edge import EdgeShard

_BLOCK = 256 * 1024
_NICENESS = 10


def copy(shard: Path, to: Path) -> None:
    shutil.copytree(shard, to, copy_function=_copy_with_holes)


def run(shard: Path, give_up: Callable[[], bool]) -> bool:
    """False if it gave up. Either way the process is gone."""
    command = [sys.executable, "-P", "-m", __name__, str(shard)]
    # Leaving the block closes the pipe and waits.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        while not give_up():
            with suppress(subprocess.TimeoutExpired):
                if status := process.wait(0.1):
                    raise subprocess.CalledProcessError(status, "optimiser")
                return True
    return False


def _copy_with_holes(source: str, target: str) -> None:
    """Most of Edge's files are room that it has not used yet."""
    with Path(source).open("rb") as old, Path(target).open("wb") as new:
        while block := old.read(_BLOCK):
            if block == bytes(len(block)):
                new.seek(len(block), os.SEEK_CUR)
            else:
                new.write(block)
        new.truncate()


def _end_when_input_closes() -> None:
    """A thread could not watch for that, since Edge holds the GIL."""
    if os.getpgrp() == os.getpid() and os.fork() == 0:
        sys.stdin.buffer.read()
        os.killpg(0, signal.SIGKILL)


def _optimise(folder: Path) -> None:
    os.nice(_NICENESS)
    shard = EdgeShard.load(str(folder))
    shard.optimize()
    shard.close()
    for path in (*folder.rglob("*"), folder):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


if __name__ == "__main__":
    _end_when_input_closes()
    _optimise(Path(sys.argv[1]))
