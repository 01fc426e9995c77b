"""Finds what is like a new memory in its own scope, to leave it out or to link it.

The index is asked before the transaction. Inside it, all that has changed since is compared too,
so of two concurrent duplicates the second always meets the first.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis import query, terms
from memoryd_server.analysis.columns import Column
from memoryd_server.analysis.filters import searchable
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.errors import invalid, over_limit
from memoryd_server.model import times, usage, vectors
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.model.vectors import Floats
from memoryd_server.ports.store import Reader

_MOST_LINKS = 5
# More than are needed, since some may have changed by the time that they are read.
_PROPOSED = 2 * _MOST_LINKS


class Likeness:
    """What a request asks for."""

    def __init__(self, request: pb.UpsertRequest | pb.CommitRequest) -> None:
        dedupe = request.dedupe
        self.by_text = dedupe.equal_text
        self.same = dedupe.min_similarity if dedupe.HasField("min_similarity") else None
        self.related = request.link_similarity if request.HasField("link_similarity") else None
        for field, value in (
            ("dedupe.min_similarity", self.same),
            ("link_similarity", self.related),
        ):
            if value is not None and not 0 < value <= 1:
                raise invalid(field, "must be above 0, and at most 1")
        if request.HasField("dedupe") and not self.by_text and self.same is None:
            raise invalid("dedupe", "is empty: set equal_text or min_similarity")
        self.by_vector = self.same is not None or self.related is not None
        self.asked = self.by_text or self.by_vector


class Peers:
    def __init__(
        self,
        caller: Caller,
        likeness: Likeness,
        follower: Follower,
        space: Space | None,
        edits: Sequence[Edit],
        now: int,
    ) -> None:
        self.space = space
        self._caller = caller
        self._likeness = likeness
        self._proposed: dict[int, list[int]] = {}
        self._by_text: list[int] = []
        self._stored: dict[int, Record] = {}
        self._texts: dict[tuple[str, str], list[Record]] = defaultdict(list)
        # By scope: memories that every new one is compared with, and their unit vectors.
        self._recent: dict[str, tuple[list[Record], Column]] = {}
        puts = [edit for edit in edits if edit.is_put]
        if likeness.by_vector and len(puts) > limits.COMPARED_ITEMS:
            raise over_limit(
                "a batch that is compared by vector", limits.COMPARED_ITEMS, "memories"
            )
        if space and puts:
            self._ask(follower, space, puts, searchable(now))

    def _ask(
        self, follower: Follower, space: Space, puts: Sequence[Edit], live: query.Query
    ) -> None:
        by_scope = defaultdict(list)
        for edit in puts:
            assert edit.memory is not None
            by_scope[terms.equal("scope", edit.memory.scope)].append((edit, edit.memory))
        if self._likeness.by_text:
            texts = {memory.content.strip() for each in by_scope.values() for _, memory in each}
            equal = query.Terms(tuple(t for text in texts for t in terms.trimmed_to(text)))
            test = query.all_of(equal, query.Terms(tuple(by_scope)), live)
            with follower.select(space, test) as selection:
                self._by_text = selection.all()[0].tolist()
        for scope, each in (
            by_scope.items() if self._likeness.by_vector and space.vector_size else ()
        ):
            with follower.select(space, query.all_of(query.Terms((scope,)), live)) as selection:
                for edit, _ in each:
                    self._caller.check()
                    if edit.windows and (unit := vectors.unit(edit.windows[0])).any():
                        self._proposed[edit.index] = selection.nearest(unit, _PROPOSED).tolist()

    def read(self, reader: Reader, now: int) -> Iterable[Record]:
        """Reads the candidates in the transaction, and returns them."""
        if self.space is None:
            return ()
        space, changed = changed_since(reader, self.space, self.space.revision)
        keys = {*self._by_text, *changed}.union(*self._proposed.values())
        self._stored = {
            record.key: record
            for record in reader.by_keys(space, sorted(keys))
            if not times.expired(record.memory, now)
        }
        for key in sorted({*self._by_text, *changed}.intersection(self._stored)):
            self.add(self._stored[key])
        return self._stored.values()

    def add(self, record: Record) -> None:
        memory = record.memory
        if usage.hidden(memory):
            return
        if self._likeness.by_text and (text := memory.content.strip()):
            self._texts[memory.scope, text].append(record)
        if self._likeness.by_vector and memory.vector:
            records, units = self._recent.setdefault(memory.scope, ([], Column(np.empty(0))))
            records.append(record)
            units.extend(_unit(record)[None])

    def compare(
        self, index: int, record: Record, current: Mapping[str, Record]
    ) -> tuple[str | None, list[tuple[str, float]]]:
        """The id of a memory that this one duplicates, or else those to link it to."""
        memory, wanted = record.memory, self._likeness
        for other in self._texts.get((memory.scope, memory.content.strip()), ()):
            if current.get(other.memory.id) is other:
                return other.memory.id, []
        if not (wanted.by_vector and memory.vector):
            return None, []
        alike: dict[str, float] = {}
        for similarity, other in self._similar(index, record):
            peer = other.memory
            if (
                current.get(peer.id) is not other
                or usage.hidden(peer)
                or peer.scope != memory.scope
            ):
                continue
            # First windows that agree say little about the rest of a long text.
            whole = not (memory.extra_vectors or peer.extra_vectors)
            if wanted.same is not None and similarity >= wanted.same and whole:
                return peer.id, []
            if wanted.related is not None and similarity >= wanted.related:
                alike[peer.id] = similarity
            if len(alike) == _MOST_LINKS:
                break
        return None, list(alike.items())

    def _similar(self, index: int, record: Record) -> Iterable[tuple[float, Record]]:
        """Those above either threshold, most alike first."""
        unit = _unit(record)
        stored = (self._stored.get(key) for key in self._proposed.get(index, ()))
        others = [other for other in stored if other and other.memory.vector]
        cosines = np.array([_unit(other) @ unit for other in others], np.float64)
        recent, units = self._recent.get(record.memory.scope, ([], None))
        if units:
            cosines = np.concatenate((cosines, units.values @ unit))
        cosines = vectors.rounded(cosines)
        least = min(self._likeness.same or 1, self._likeness.related or 1)
        rows = (cosines >= least).nonzero()[0]
        for row in rows[np.argsort(-cosines[rows], kind="stable")].tolist():
            yield cosines.item(row), others[row] if row < len(others) else recent[row - len(others)]


def _unit(record: Record) -> Floats:
    return vectors.unit(vectors.array(record.memory.vector))
