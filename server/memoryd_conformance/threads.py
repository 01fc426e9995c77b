"""Runs work beside a test."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count


@contextmanager
def meanwhile(*steps):
    """Calls each step with 1, 2, 3... on its own thread until the block ends. Errors are raised."""
    stop = threading.Event()
    started = threading.Barrier(len(steps) + 1)

    def repeat(step):
        try:
            step(1)
        finally:
            started.wait()
        for number in count(2):
            if stop.wait(0.002):
                return
            step(number)

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, step) for step in steps]
        try:
            started.wait()
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def together(work, arguments):
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(work, arguments))
