"""Keeps an object in a process of its own, which may have another Python's packages."""

import gc
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from benchmarks.servers import environment


class Worker:
    """Makes its subject with `factory`, given as "module:name", and closes it at the end."""

    def __init__(self, python: Path, factory: str, *arguments: object, **variables: str) -> None:
        self._factory = factory
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [python.absolute(), "-m", __name__, str(theirs.fileno())],
                cwd=Path(__file__).parent.parent,
                env=environment() | variables,
                pass_fds=[theirs.fileno()],
            )
        self._pipe.send((factory, arguments))
        self.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pipe.close()
        self._process.wait()

    def __call__(self, task: Callable[..., Any], *arguments: object) -> Any:
        """Runs `task(subject, *arguments)` there. That Python must be able to import the task."""
        self.begin(task, *arguments)
        return self.result()

    def begin(self, task: Callable[..., Any], *arguments: object) -> None:
        self._pipe.send((task, arguments))

    def result(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            self._process.wait()
            raise SystemExit(f"{self._factory} failed.") from None


def _serve(pipe: Connection) -> None:
    factory, arguments = pipe.recv()
    with closing(pkgutil.resolve_name(factory)(*arguments)) as subject, suppress(EOFError):
        pipe.send(None)
        while True:
            task, arguments = pipe.recv()
            # Otherwise the collector's passes over the inputs would be charged to the subject.
            gc.freeze()
            pipe.send(task(subject, *arguments))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
