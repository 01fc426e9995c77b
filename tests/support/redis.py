"""A real Redis server on loopback."""

import subprocess
from contextlib import suppress

import redis

from support.programs import free_port, program
from support.waiting import eventually


class Redis:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.address = f"redis://127.0.0.1:{self._port}"
        # A busy machine must not pass for an outage.
        self.url = f"{self.address}?socket_timeout=30&socket_connect_timeout=30"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        flags = "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""
        self.process = subprocess.Popen(
            [program("redis-server"), *flags], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def close(self):
        self.client.close()
        self.process.kill()
        self.process.wait()
