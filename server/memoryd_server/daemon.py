"""Runs the server as a process, or as several on one port, until a signal stops it."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any

from memoryd_server import adapters, addresses, cores, descriptors, factory, logs
from memoryd_server.engine import Engine
from memoryd_server.errors import Failure, SetupError
from memoryd_server.logs import log
from memoryd_server.ports.store import NO_TENANT
from memoryd_server.settings import Settings

# From glibc's malloc.h.
_M_ARENA_MAX = -8
# After the drain, how long the store may take to answer.
_LAST_SECONDS = 3


class _Signals:
    """Lets the main thread wait for SIGTERM or SIGINT along with other things."""

    def __init__(self) -> None:
        self._heard, self._tell = socket.socketpair()
        self._tell.setblocking(False)
        signal.set_wakeup_fd(self._tell.fileno())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def wait(self, others: Sequence[Any] = ()) -> bool:
        """True if a signal came."""
        return self._heard in wait([self._heard, *others])


def run(settings: Settings, ready: Callable[[], None] = lambda: None) -> None:
    """A server of one process calls `ready` once it answers."""
    logs.configure(settings.log_level, settings.log_format)
    # Whatever any library writes for the server is its owner's alone.
    os.umask(0o077)
    descriptors.raise_limit()
    with factory.data_folder(settings):
        if settings.workers == 1:
            _serve(settings, None, ready)
        else:
            _supervise(settings)


def _announce(settings: Settings, address: str) -> None:
    log.info(
        "serving",
        address=address,
        data=str(settings.data),
        store=adapters.scheme(settings.store),
        index=adapters.scheme(settings.index),
        embedder=settings.embedder,
        max_connections=descriptors.for_connections(),
    )


def _serve(
    settings: Settings, parent: "Connection[Any, Any] | None", ready: Callable[[], None]
) -> None:
    signals = _Signals()
    # A thread that wakes from SQLite, numpy or gRPC otherwise waits up to 5 ms for a busy one.
    # Any shorter, and searches interrupt one another.
    sys.setswitchinterval(0.0005)
    if platform.libc_ver()[0] == "glibc":
        # With eight heaps a core, each grows to its own peak, and RAM creeps up under steady load.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, cores.count())
    with factory.server(settings) as server, cores.gathering():
        # Writes make many short-lived objects, and each collection would walk all the modules'.
        gc.freeze()
        gc.set_threshold(50_000)
        ready()
        if not parent:
            _announce(settings, server.address)
        # A worker's pipe closes when its parent dies, however that happens.
        signals.wait([parent] if parent else [])
        log.info("draining")
        threading.Thread(
            target=_give_up, args=(server.engine, settings.drain_seconds), daemon=True
        ).start()
    log.info("stopped")


def _give_up(engine: Engine, drain_seconds: float) -> None:
    """Threads that wait on a hung backend would keep the process for ever. To exit without them
    loses nothing that was acknowledged, as a crash does not."""

    def ask() -> None:
        with suppress(Failure), engine.store.read(NO_TENANT) as reader:
            reader.revision()
            answered.set()

    answered = threading.Event()
    time.sleep(drain_seconds)
    while not engine.janitor.is_unanswered:
        # The janitor's own checks end early in a stop, and a local store may be closed by now.
        answered.clear()
        if not engine.store.local:
            threading.Thread(target=ask, daemon=True).start()
        time.sleep(_LAST_SECONDS)
        if not (engine.store.local or answered.is_set()):
            break
    log.warning("stopped without waiting for a backend that does not answer")
    sys.stderr.flush()
    os._exit(0)


def _work(settings: Settings, parent: "Connection[Any, Any]") -> None:
    logs.configure(settings.log_level, settings.log_format)
    try:
        _serve(settings, parent, lambda: parent.send(None))
    except SetupError as error:
        parent.send(str(error))


def _supervise(settings: Settings) -> None:
    """Workers are replicas on one store. The kernel spreads connections among them."""
    settings = replace(settings, listen=_free_address(settings.listen))
    signals, context = _Signals(), multiprocessing.get_context("spawn")
    workers = []
    try:
        for number in range(settings.workers):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(_of_worker(settings, number), theirs))
            worker.start()
            theirs.close()
            workers.append((worker, ours))
            if problem := ours.recv():
                raise SetupError(problem)
        _announce(settings, settings.listen)
        if not signals.wait([worker.sentinel for worker, _ in workers]):
            raise SetupError("a worker died, so the others were stopped")
    except EOFError:
        raise SetupError("a worker died as it started") from None
    finally:
        for _, pipe in workers:
            pipe.close()
        for worker, _ in workers:
            worker.join()


def _of_worker(settings: Settings, number: int) -> Settings:
    """Each has metrics of its own, on the next port."""
    if not settings.metrics_listen:
        return settings
    host, port = addresses.split("--metrics-listen", settings.metrics_listen)
    return replace(settings, metrics_listen=f"{host}:{port and port + number}")


def _free_address(listen: str) -> str:
    """Workers share their port, so none of them would notice another server on it."""
    if sys.platform != "linux" or addresses.is_socket(listen):
        raise SetupError("--workers needs Linux and a TCP address")
    host, port = addresses.split("--listen", listen)
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        with socket.create_server((host.strip("[]"), port), family=family) as probe:
            return f"{host}:{probe.getsockname()[1]}"
    except OSError as error:
        raise SetupError(f"cannot listen on {listen}: {error}") from None
