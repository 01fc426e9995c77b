"""Files that only their owner can read."""

import os
from pathlib import Path


def private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`. The file is private from the moment that it is made."""
    return os.open(path, flags, 0o600)
