"""Real programs that some tests need."""

import os
import shutil
import socket
from pathlib import Path

import pytest

# Debian keeps PostgreSQL's server programs off the PATH.
_FOLDERS = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]


def program(name):
    """Without it a test is skipped, except in CI, where that would hide it."""
    if found := shutil.which(name, path=os.pathsep.join(_FOLDERS)):
        return found
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
