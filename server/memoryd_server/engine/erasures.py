"""Works out a large Delete or Purge before its transaction, which then has little to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from memoryd_server.engine.follower import changed_since, current
from memoryd_server.model import scopes, times
from memoryd_server.model.records import Label, Record, Space
from memoryd_server.ports.store import Reader, Store

N = TypeVar("N")

_READ_AT_ONCE = 4096


class Doomed(NamedTuple):
    """All that erasing a memory takes. It holds no content."""

    # As `Notes.erased` has it.
    note: tuple[str, list[int]]
    labels: tuple[Label, ...]
    expires: int | None
    superseded_by: str


class Erasure:
    def __init__(
        self, space: Space, chosen: Callable[[Iterable[Record]], Iterable[Record]]
    ) -> None:
        """`chosen` picks those to erase out of any stored memories."""
        # As it was when all that follows was last true of it.
        self.space = space
        self.doomed: dict[int, Doomed] = {}
        self.labels: Counter[Label] = Counter()
        # Whether any of the labels may be wrong.
        self.met_damage = False
        # The keys of the damaged memories that it has read, chosen or not.
        self.damaged: set[int] = set()
        self._chosen = chosen
        # The memories of one scope share these.
        self._digests, self._labels = cache(scopes.digests), cache(_labels)

    def gather(
        self,
        store: Store,
        names: Sequence[N],
        read: Callable[[Reader, Space, Sequence[N]], Iterable[Record]],
    ) -> None:
        """From the memories with these keys or ids, in short transactions."""
        for start in range(0, len(names), _READ_AT_ONCE):
            with store.read(self.space.tenant) as reader:
                some = names[start : start + _READ_AT_ONCE]
                self._add(read(reader, current(reader, self.space), some))
        with store.read(self.space.tenant) as reader:
            self.catch_up(reader)

    def catch_up(self, reader: Reader) -> None:
        """Makes it exact at the reader's revision."""
        latest, changed = changed_since(reader, self.space, self.space.revision)
        for key in self.doomed.keys() & changed:
            self.labels.subtract(self.doomed.pop(key).labels)
        self._add(reader.by_keys(latest, changed, salvage=True))
        self.space = latest

    def _noted(self, record: Record) -> Record:
        if record.damaged:
            self.damaged.add(record.key)
        return record

    def _add(self, records: Iterable[Record]) -> None:
        for record in self._chosen(map(self._noted, records)):
            memory = record.memory
            self.met_damage |= record.damaged
            note = memory.id, self._digests(memory.scope)
            labels = self._labels(memory.scope, *memory.tags)
            self.doomed[record.key] = Doomed(
                note, labels, times.expires(memory), memory.superseded_by
            )
            for label in labels:
                self.labels[label] += 1

    def live_count(self, now: int) -> int:
        return sum(each.expires is None or each.expires > now for each in self.doomed.values())


def _labels(scope: str, *tags: str) -> tuple[Label, ...]:
    return tuple((scope, tag) for tag in {"", *tags})
