"""How use, feedback and time change a memory without making a new version of it."""

import math
import struct

from google.protobuf.duration_pb2 import Duration

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory, Usage
from memoryd_server.errors import invalid
from memoryd_server.model import times

# Fewer outcomes than the first say nothing, and more than the second say no more.
_LEAST_OUTCOMES, _FULL_OUTCOMES = 3, 10
_MOST_COUNT = 2**53
_LONGEST_TTL = 1000 * 365 * 86_400 * times.SECOND
_DOUBLE, _BITS = struct.Struct("d"), struct.Struct("q")


def normalise(usage: Usage) -> None:
    counts = usage.access_count, usage.success_count, usage.failure_count
    if not all(0 <= count <= _MOST_COUNT for count in counts):
        raise invalid("usage", "has a count that is negative or too large")
    if not 0 <= usage.score_sum <= usage.success_count + usage.failure_count:
        raise invalid("usage.score_sum", "must be from 0 to the number of outcomes")
    if not 0 <= usage.undecayed_importance <= 1:
        raise invalid("usage.undecayed_importance", "must be from 0 to 1")
    times.check("usage.access_time", usage.access_time)
    _rate(usage)


def check_ttl(ttl: Duration) -> None:
    if not 0 < ttl.seconds * times.SECOND + ttl.nanos <= _LONGEST_TTL:
        raise invalid("ttl", "must be positive, and at most 1,000 years")


def slide(memory: Memory, now: int) -> None:
    if memory.HasField("ttl"):
        ttl = memory.ttl.seconds * times.SECOND + memory.ttl.nanos
        memory.expire_time.CopyFrom(times.timestamp(now + ttl))


def touch(memory: Memory, now: int) -> None:
    memory.usage.access_count += 1
    memory.usage.access_time.CopyFrom(times.timestamp(now))
    undo_decay(memory)
    slide(memory, now)


def credit(memory: Memory, success: bool, score: float) -> None:
    usage = memory.usage
    usage.success_count += success
    usage.failure_count += not success
    usage.score_sum += score
    _rate(usage)


def _rate(usage: Usage) -> None:
    outcomes = usage.success_count + usage.failure_count
    enough = outcomes >= _LEAST_OUTCOMES
    usage.quality = usage.score_sum / max(outcomes, _FULL_OUTCOMES) if enough else 0


def exempt(memory: Memory) -> bool:
    """From decay, pruning and being merged away."""
    return memory.pinned or memory.kind == "identity"


def decayed(memory: Memory, half_life: int, now: int) -> float:
    """Always from the written importance, so that it cannot matter how often this is asked."""
    usage = memory.usage
    written = (
        usage.undecayed_importance if usage.HasField("undecayed_importance") else memory.importance
    )
    if not half_life or exempt(memory):
        return written
    idle = now - max(times.nanos(memory.update_time), times.nanos(usage.access_time))
    return written * math.pow(0.5, max(idle, 0) / half_life)


def set_decayed(memory: Memory, importance: float) -> None:
    undo_decay(memory)
    if importance != memory.importance:
        memory.usage.undecayed_importance, memory.importance = memory.importance, importance


def undo_decay(memory: Memory) -> None:
    if memory.usage.HasField("undecayed_importance"):
        memory.importance = memory.usage.undecayed_importance
        memory.usage.ClearField("undecayed_importance")
        if not memory.usage.ByteSize():
            memory.ClearField("usage")


def hidden(memory: Memory) -> bool:
    """From search."""
    return memory.forgotten or memory.superseded_by != ""


def rank(order: pb.ListOrder.ValueType, memory: Memory) -> int:
    """A 64-bit integer that is higher for what comes first in one of List's other orders."""
    if order == pb.LIST_ORDER_IMPORTANCE:
        # The bits of floats that are not negative are in the floats' order.
        bits: int = _BITS.unpack(_DOUBLE.pack(abs(memory.importance)))[0]
        return bits
    if memory.HasField("usage") and memory.usage.HasField("access_time"):
        return times.moment(times.nanos(memory.usage.access_time))
    return 1 - 2**63
