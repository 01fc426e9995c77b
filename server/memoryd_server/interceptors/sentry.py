"""Ends the calls that are waiting for their callers and must not go on."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from memoryd.v1 import error_pb2
from memoryd_server import pacing
from memoryd_server.engine.keys import LEASE_SECONDS, Keyring
from memoryd_server.errors import Failure
from memoryd_server.interceptors.base import Proceed
from memoryd_server.interceptors.calls import Call
from memoryd_server.logs import log
from memoryd_server.model.callers import Stopped


class Sentry:
    def __init__(self, keyring: Keyring, idle_seconds: float) -> None:
        self.open: set[Call] = set()
        self._keyring = keyring
        self._idle_seconds = idle_seconds
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._patrol, name="sentry")

    def __call__(self, proceed: Proceed, call: Call) -> Iterator[Any]:
        self.open.add(call)
        try:
            yield from proceed(call)
        finally:
            self.open.discard(call)
            call.release()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _patrol(self) -> None:
        # Often enough that calls seldom have to renew the lease themselves.
        while not self._stopping.wait(LEASE_SECONDS / 2.5):
            try:
                self._round()
            except Exception:
                log.exception("sentry failed")

    def _round(self) -> None:
        with suppress(Failure):
            self._keyring.refresh()
        # The watches of one key and tenant stand or fall together.
        valid = set()
        for call in pacing.paced(list(self.open)):
            if waiting_since := call.receiving_since or call.sending_since:
                failure = self._objection(call, min(waiting_since, call.sending_since or math.inf))
            elif call.sleeps and (holder := (call.key.id, call.notes["tenant"])) not in valid:
                failure = self._objection(call, math.inf)
                if not failure and call.on_check:
                    valid.add(holder)
            else:
                continue
            if failure:
                call.interrupt(failure)

    def _objection(self, call: Call, waiting_since: float) -> Failure | None:
        if time.monotonic() - waiting_since > self._idle_seconds:
            return Failure(
                error_pb2.ERROR_REASON_STREAM_IDLE,
                f"the stream was idle for over the limit of {self._idle_seconds:g} seconds",
            )
        try:
            for step in call.on_check:
                step()
        except Stopped as stopped:
            return stopped.failure
        return None
