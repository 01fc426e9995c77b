"""Sets up structlog: lines for people on a terminal, JSON Lines elsewhere."""

import logging
import os
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any, TextIO, cast

import msgspec
import structlog
from structlog.typing import FilteringBoundLogger, Processor


def trace(error: BaseException | None) -> str:
    """A traceback without the exceptions' own text, which may quote what a memory holds."""
    parts: dict[int, str] = {}
    while error is not None and id(error) not in parts:
        kind = type(error)
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        if isinstance(error, OSError) and error.errno:
            name += f": {os.strerror(error.errno)}"
        parts[id(error)] = "".join([*traceback.format_tb(error.__traceback__), name])
        error = error.__cause__ or error.__context__
    return "\nIt led to:\n".join(reversed(parts.values()))


_TRACES = structlog.processors.ExceptionRenderer(lambda raised: trace(raised[1]))


class _Log:
    """Until `configure`, the engine is a guest in a program, and uses its `memoryd` logger."""

    target: Any = structlog.wrap_logger(
        logging.getLogger("memoryd"),
        [_TRACES, structlog.processors.KeyValueRenderer(key_order=["event"])],
        structlog.stdlib.BoundLogger,
    )

    def __getattr__(self, name: str) -> Any:
        return getattr(self.target, name)


log = cast(FilteringBoundLogger, _Log())


class _StandardError:
    """A log on a full disk must not fail the calls."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(line)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()


def _report(uncaught: Any) -> None:
    log.error("thread failed", exception=trace(uncaught.exc_value))


def configure(level: str, form: str) -> None:
    render: Processor
    if form == "text" or (form == "auto" and sys.stderr.isatty()):
        # repr keeps control characters in users' names from reaching the terminal.
        render = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    else:
        encode = msgspec.json.Encoder(enc_hook=str).encode
        render = structlog.processors.JSONRenderer(lambda event, **_: encode(event).decode())
    threading.excepthook = _report
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _TRACES,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _StandardError())),
        cache_logger_on_first_use=True,
    )
    _Log.target = structlog.get_logger()
