"""Finds the space that a request names."""

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.errors import Failure, quoted
from memoryd_server.model.memories import check_name
from memoryd_server.model.records import DEFAULT_SPACE, Space
from memoryd_server.ports.store import Reader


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
