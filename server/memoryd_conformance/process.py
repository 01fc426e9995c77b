"""A real `memoryd serve` process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc

COMMAND = (sys.executable, "-m", "memoryd_server")

_START_SECONDS = 120
_CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    # Channels to one address would otherwise share a connection.
    ("grpc.use_local_subchannel_pool", 1),
]


def environment(*left_out):
    """Without the developer's own settings, nor variables that start with one of these."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("MEMORYD_", *left_out))}


def connect(server):
    """A channel that is soon back after a restart."""
    return grpc.insecure_channel(server.address, _CHANNEL_OPTIONS)


class ServerProcess:
    """Use it as a context manager. After `kill` or `stop`, `start` reuses the port and data."""

    def __init__(self, data, *flags, env=None, under=()):
        """`under` is a command that runs the server in its own place, as `prlimit` does."""
        self.data = Path(data)
        self.flags = [str(flag) for flag in flags]
        self.env = env or {}
        self.under = [str(word) for word in under]
        self.address = "127.0.0.1:0"
        self.process = None
        self._log = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    @property
    def log(self):
        """What the latest process has written so far."""
        return Path(self._log.name).read_text()

    @property
    def events(self):
        lines = self.log.splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def launch(self):
        """Does not wait until it serves."""
        if self._log:
            self._log.close()
        self._log = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115
        command = [*self.under, *COMMAND, "serve"]
        self.process = subprocess.Popen(
            [*command, "--listen", self.address, "--data", self.data, *self.flags],
            stdout=self._log,
            stderr=self._log,
            env=environment() | self.env,
        )

    def start(self):
        self.launch()
        give_up_at = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < give_up_at:
            for event in self.events:
                if event["event"] == "serving":
                    self.address = event["address"]
                    return self
            time.sleep(0.02)
        self.kill()
        raise StartFailed(self.log)

    def wait_for(self, condition):
        """Until `condition` holds for the events. The limit only ends a test that has failed."""
        give_up_at = time.monotonic() + _START_SECONDS
        while not condition(self.events):
            assert time.monotonic() < give_up_at, self.log
            time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(_START_SECONDS)


class StartFailed(Exception):
    """Its text is the server's output."""
