"""How a memory has been used, as a plain object, and its conversion to and from the wire."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memoryd.arguments import as_record, build
from memoryd.times import decode_time, encode_time
from memoryd.v1 import memory_pb2


@dataclass(slots=True)
class Usage:
    """Touches and feedback, summed by the server. memory.proto describes each field."""

    access_count: int = 0
    access_time: datetime | None = None
    success_count: int = 0
    failure_count: int = 0
    score_sum: float = 0.0
    quality: float = 0.0
    undecayed_importance: float | None = None


def encode_usage(usage: Usage | Mapping[str, Any]) -> memory_pb2.Usage:
    usage = as_record("usage", Usage, usage)
    message = build(
        memory_pb2.Usage,
        access_count=usage.access_count,
        success_count=usage.success_count,
        failure_count=usage.failure_count,
        score_sum=usage.score_sum,
        quality=usage.quality,
        undecayed_importance=usage.undecayed_importance,
    )
    if usage.access_time is not None:
        encode_time("usage.access_time", usage.access_time, message.access_time)
    return message


def decode_usage(message: memory_pb2.Usage) -> Usage:
    return Usage(
        message.access_count,
        decode_time(message.access_time) if message.HasField("access_time") else None,
        message.success_count,
        message.failure_count,
        message.score_sum,
        message.quality,
        message.undecayed_importance if message.HasField("undecayed_importance") else None,
    )
