"""The server process behind `memoryd.embedded`. `memoryd.leases` starts it, and has the rules."""

import fcntl
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memoryd_server import daemon
from memoryd_server.errors import SetupError
from memoryd_server.local.settings import private_settings


def serve(orders: dict[str, Any]) -> None:
    """`orders` has the settings, and the descriptor of each lock."""
    socket = Path(orders["socket"])
    settings = replace(
        private_settings(Path(orders["data"]), orders.get("index"), orders.get("embedder")),
        listen=f"unix:{socket}",
        log_level="warning",
        drain_seconds=1,
    )
    running = {"index": settings.index, "embedder": settings.embedder}
    os.ftruncate(orders["server"], 0)
    os.write(orders["server"], json.dumps(running).encode())

    def stop_when_unused() -> None:
        # Held until the process ends, so that a newcomer waits instead of joining too late.
        fcntl.flock(orders["users"], fcntl.LOCK_EX)
        os.kill(os.getpid(), signal.SIGTERM)

    def ready() -> None:
        # Whoever started the server may be dead by now, while others wait at the gate.
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"\n")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.close(orders["gate"])
        threading.Thread(target=stop_when_unused, daemon=True).start()

    try:
        daemon.run(settings, ready)
    finally:
        with suppress(OSError):
            socket.unlink(missing_ok=True)
            # Only a folder that was made for the socket alone is empty.
            socket.parent.rmdir()
        fcntl.flock(orders["server"], fcntl.LOCK_UN)


if __name__ == "__main__":
    try:
        serve(json.loads(sys.argv[1]))
    except SetupError as error:
        sys.exit(str(error))
