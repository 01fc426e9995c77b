"""Waits for what another thread or process will do."""

import time


def eventually(condition):
    """The limit only ends a test that has failed."""
    give_up_at = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < give_up_at
        time.sleep(0.02)
    return result
