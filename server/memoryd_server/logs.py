"""Sets up structlog: lines for people on a terminal, JSON Lines elsewhere."""

import sys

import msgspec
import structlog
from structlog.typing import Processor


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
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.format_exc_info,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
