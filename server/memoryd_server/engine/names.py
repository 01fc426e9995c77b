"""Finds the spaces and memories that a request names."""

from collections.abc import Iterable

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.errors import Failure, check_count, quoted
from memoryd_server.model import times
from memoryd_server.model.callers import Caller
from memoryd_server.model.memories import check_name
from memoryd_server.model.records import DEFAULT_SPACE, Record, Shape, Space
from memoryd_server.ports.store import Reader, Writer


def space_name(given: str) -> str:
    check_name("space", given, limits.SPACE_NAME_BYTES)
    return given or DEFAULT_SPACE


def find_space(reader: Reader, given: str) -> Space | None:
    """None stands for the default space before its first write."""
    name = space_name(given)
    space = reader.space(name)
    if space is None and name != DEFAULT_SPACE:
        raise Failure(
            error_pb2.ERROR_REASON_SPACE_NOT_FOUND,
            f"space {quoted(name)} does not exist. Write to it, or check the name and the tenant.",
        )
    return space


def new_space(writer: Writer, name: str, shape: Shape) -> Space:
    check_count("the tenant", writer.space_count() + 1, limits.SPACES, "spaces")
    return writer.add_space(name, shape)


def live_by_ids(
    caller: Caller, reader: Reader, space: Space, ids: Iterable[str], now: int
) -> dict[str, Record]:
    records = caller.own(reader.by_ids(space, list(set(ids))))
    return {r.memory.id: r for r in records if not times.expired(r.memory, now)}


def find_memory(
    caller: Caller, reader: Reader, given_space: str, memory_id: str, now: int
) -> tuple[Space, Record]:
    space = find_space(reader, given_space)
    if space and (found := live_by_ids(caller, reader, space, [memory_id], now)):
        return space, found[memory_id]
    raise no_such_memory(memory_id)


def no_such_memory(memory_id: str) -> Failure:
    return Failure(
        error_pb2.ERROR_REASON_MEMORY_NOT_FOUND, f"no memory has the id {quoted(memory_id)}"
    )
