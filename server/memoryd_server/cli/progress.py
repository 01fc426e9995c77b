"""Progress bars, on standard error and only for a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    label: str, *, in_bytes: bool = True, wanted: bool = True
) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the amount done and the total, 0 when it is not known."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total: None
        return

    from rich import progress
    from rich.console import Console

    amounts = (
        [progress.DownloadColumn(), progress.TransferSpeedColumn()]
        if in_bytes
        else [progress.MofNCompleteColumn()]
    )
    with progress.Progress(
        label,
        progress.BarColumn(),
        *amounts,
        progress.TimeRemainingColumn(),
        # Notes pass through this console while the bar shows, and must stay plain text.
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
