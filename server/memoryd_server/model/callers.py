"""Whom the engine works for."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec import Struct

from memoryd_server import pacing
from memoryd_server.errors import Failure, not_allowed, quoted
from memoryd_server.model.records import Record
from memoryd_server.model.scopes import EVERYWHERE, Subtrees

T = TypeVar("T")

_ROOTS_SHOWN = 5


class Stopped(Exception):
    """The call is over, so its work must end. No handler of failures may take it for one."""

    def __init__(self, failure: Failure | None = None) -> None:
        """The failure says why, if the caller is still there to hear it."""
        super().__init__()
        self.failure = failure


class Caller(Struct, frozen=True):
    tenant: str
    user: str = ""
    # A memory outside these does not exist for the caller.
    reach: Subtrees = EVERYWHERE
    # Long work calls this every millisecond or so. It may pause briefly, or raise `Stopped`.
    check: Callable[[], None] = pacing.give_way

    def attending(self, items: Iterable[T]) -> Iterator[T]:
        """The items, with a check after every few."""
        return pacing.paced(items, self.check)

    def own(self, records: Iterable[Record]) -> Iterator[Record]:
        """Those within reach."""
        records = self.attending(records)
        if self.reach.whole:
            return records
        return (record for record in records if self.reach.covers(record.memory.scope))

    def check_scope(self, scope: str) -> None:
        """The message does not repeat the scope, which may be that of a stored version."""
        if not self.reach.covers(scope):
            roots = ", ".join(map(quoted, self.reach.roots[:_ROOTS_SHOWN]))
            raise not_allowed(f"the memory's scope is outside the key's, such as {roots}")
