"""Finds what is like a new memory in its own scope, to leave it out or to link it.

The comparison runs before the transaction. Inside it, only the little that has changed since is
compared, so of two concurrent duplicates the second always meets the first.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.analysis import query, terms
from memoryd_server.analysis.filters import searchable
from memoryd_server.engine.comparison import MOST_LINKS, PROPOSED, Comparison, Match, Peer
from memoryd_server.engine.edits import Edit
from memoryd_server.engine.follower import Follower, Moved, changed_since, first_batch
from memoryd_server.errors import invalid, over_limit
from memoryd_server.model import usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Store

T = TypeVar("T")

# How many of a put's stored duplicates the transaction reads, to find one that can stand in.
_MOST_READ = 3
_PUTS_AT_ONCE = 64
_KEYS_AT_ONCE = 1024
# What the transaction may spend on memories that changed just before it: about 0.1 s. It is counted
# in products of two numbers, and reading a memory costs as much as a million.
_ALLOWANCE, _READING = 2**31, 2**20
_WORDING_FIELDS = frozenset(("content", "source", "metadata_json"))


class _Behind(Exception):
    """More has changed than a transaction should compare."""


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


def _text(memory: Memory) -> tuple[str, str, str]:
    return memory.scope, memory.source, memory.content.strip()


class Peers:
    """It is made before the transaction, which `around` runs, and which calls the other methods."""

    def __init__(
        self,
        caller: Caller,
        likeness: Likeness,
        store: Store,
        follower: Follower,
        space: Space | None,
        edits: Sequence[Edit],
    ) -> None:
        # Every change up to its revision has been compared.
        self.space = space
        self._caller, self._store = caller, store
        self._allowance = _ALLOWANCE
        puts = [(edit, edit.memory) for edit in edits if edit.is_put and edit.memory is not None]
        if likeness.by_vector and len(puts) > limits.COMPARED_ITEMS:
            raise over_limit(
                "a batch that is compared by vector", limits.COMPARED_ITEMS, "memories"
            )
        # For the text of each put, the ids of memories that had it when they were seen.
        self._texts: dict[tuple[str, str, str], list[str]] = {}
        repeated = set()
        for edit, memory in puts if likeness.by_text else ():
            if (text := _text(memory)) in self._texts:
                repeated.add(edit.index)
            elif text[-1]:
                self._texts[text] = []
        self._comparisons: dict[str, Comparison] = {}
        for scope, some in self._by_scope(edits).items() if likeness.by_vector else ():
            self._comparisons[scope] = Comparison(caller, some, likeness.same, likeness.related)
            self._comparisons[scope].among_themselves(repeated)
        self._matched: dict[int, list[Peer]] = defaultdict(list)
        # The ids that the transaction has read, and what it has done to them so far.
        self._read = {memory_id for edit in edits for memory_id in edit.ids}
        self._vectors_from: dict[str, Edit] = {}
        self._reworded: set[str] = set()
        self._now = time.time_ns()
        if space:
            self._ask_for_texts(follower, space)
            self._ask_for_vectors(follower, space)

    def _by_scope(self, edits: Sequence[Edit]) -> dict[str, list[Edit]]:
        """The edits that bring a vector."""
        scopes, found = {}, defaultdict(list)
        unsaid = {e.ids[-1] for e in edits if e.windows and (e.paths or e.inherits_scope)}
        if self.space and unsaid:
            with self._store.read(self.space.tenant) as reader:
                records = self._caller.own(reader.by_ids(self.space, list(unsaid), salvage=True))
                scopes = {record.memory.id: record.memory.scope for record in records}
        for edit in edits:
            if edit.memory is None:
                continue
            if edit.inherits_scope:
                scopes[edit.id] = scopes.get(edit.superseded, "")
            elif edit.paths is None or "scope" in edit.paths:
                scopes[edit.id] = edit.memory.scope
            if edit.windows:
                found[scopes.get(edit.id, "")].append(edit)
        return found

    def _ask_for_texts(self, follower: Follower, space: Space) -> None:
        if not self._texts:
            return
        scopes = {terms.equal("scope", scope) for scope, _, _ in self._texts}
        equal = {term for _, _, text in self._texts for term in terms.trimmed_to(text)}
        tests = query.Terms(tuple(equal)), query.Terms(tuple(scopes)), searchable(self._now)
        with follower.select(space, query.all_of(*tests)) as selection:
            keys = selection.all()[0].tolist()
        for records in self._batches(space, keys):
            for record in records:
                ids = self._texts.get(_text(record.memory))
                if ids is not None and len(ids) < _MOST_READ:
                    ids.append(record.memory.id)

    def _ask_for_vectors(self, follower: Follower, space: Space) -> None:
        for scope, comparison in self._comparisons.items() if space.vector_size else ():
            test = query.all_of(query.Terms((terms.equal("scope", scope),)), searchable(self._now))
            for start in range(0, len(comparison.puts), _PUTS_AT_ONCE):
                rows, keys = comparison.puts[start : start + _PUTS_AT_ONCE], set()
                with follower.select(space, test) as selection:
                    for unit in comparison.units[rows]:
                        self._caller.check()
                        if unit.any():
                            keys.update(selection.nearest(unit, PROPOSED).tolist())
                for records in self._batches(space, keys):
                    own = [record for record in records if record.memory.scope == scope]
                    self._compare(comparison, rows, own)

    def _batches(self, space: Space, keys: Iterable[int]) -> Iterator[list[Record]]:
        """Those that search shows. No read stays open while they are compared."""
        rest = sorted(keys)
        while some := rest[:_KEYS_AT_ONCE]:
            self._caller.check()
            with self._store.read(space.tenant) as reader:
                records = first_batch(reader.by_keys(space, some))
            del rest[: some.index(records[-1].key) + 1 if records else len(some)]
            yield [record for record in records if not usage.hidden(record.memory)]

    def _compare(self, comparison: Comparison, rows: list[int], records: list[Record]) -> None:
        for peer in comparison.with_stored(rows, records):
            self._matched[peer.key].append(peer)

    def _take_in(self, keys: Iterable[int], batches: Iterable[Iterable[Record]]) -> None:
        """Puts the present state of some changed memories in the place of what was known."""
        for key in keys:
            for peer in self._matched.pop(key, ()):
                peer.doubtful = True
        for records in batches:
            by_scope = defaultdict(list)
            for record in records:
                self.note(record.memory)
                by_scope[record.memory.scope].append(record)
            for scope in by_scope.keys() & self._comparisons.keys():
                comparison = self._comparisons[scope]
                self._compare(comparison, comparison.puts, by_scope[scope])

    def around(self, write: Callable[[], T]) -> T:
        """Runs the transaction, just after comparing what others have written meanwhile."""
        while True:
            # The transaction will find a space that has been replaced, and start over.
            with suppress(Moved):
                if self.space:
                    with self._store.read(self.space.tenant) as reader:
                        space, keys = changed_since(reader, self.space, self.space.revision)
                    self._take_in(keys, self._batches(space, keys))
                    self.space = space
            try:
                return write()
            except _Behind:
                # So that no rate of other writes can starve this one.
                self._allowance *= 2

    def confirm(self, reader: Reader, now: int) -> set[str]:
        """Takes in the last changes. Returns the ids of the stored memories that may stand in."""
        self._now = now
        if self.space:
            space, keys = changed_since(reader, self.space, self.space.revision)
            each = max((c.units.size for c in self._comparisons.values()), default=0) + _READING
            if len(keys) * each > self._allowance:
                raise _Behind
            shown = (r for r in reader.by_keys(space, keys) if not usage.hidden(r.memory))
            self._take_in(keys, iter(lambda: first_batch(shown), []))
        ids = {memory_id for some in self._texts.values() for memory_id in some}
        for comparison in self._comparisons.values():
            for matches in comparison.duplicates.values():
                stored = (peer.id for _, peer in matches if peer.key and self._lasts(peer))
                ids.update(islice(stored, _MOST_READ))
        self._read |= ids
        return ids

    def note(self, memory: Memory, edit: Edit | None = None) -> None:
        """Of a memory that has just been written, by this edit if its vectors may have changed."""
        if self._texts and (ids := self._texts.get(_text(memory))) is not None:
            ids.append(memory.id)
        if edit is None:
            return
        if edit.paths is None or "vector" in edit.paths:
            self._vectors_from[memory.id] = edit
            self._reworded.discard(memory.id)
        elif edit.paths & _WORDING_FIELDS:
            self._reworded.add(memory.id)

    def duplicates(self, edit: Edit, new: Memory, after: Mapping[str, Record]) -> Iterator[Memory]:
        """Those that say what a new memory says, as the earlier edits left them. Best first."""
        if usage.hidden(new):
            return
        text = _text(new)
        for memory_id in self._texts.get(text, ()):
            record = after.get(memory_id)
            if record and not usage.hidden(record.memory) and _text(record.memory) == text:
                yield record.memory
        if comparison := self._comparisons.get(new.scope):
            for _, peer in self._holding(comparison.duplicates.get(edit.index, ()), new, after):
                if peer.id in after and peer.id not in self._reworded:
                    yield after[peer.id].memory

    def related(self, edit: Edit, new: Memory, after: Mapping[str, Record]) -> Iterator[Match]:
        comparison = self._comparisons.get(new.scope)
        matches = comparison.related.get(edit.index, ()) if comparison else ()
        return islice(self._holding(matches, new, after), MOST_LINKS)

    def _lasts(self, peer: Peer) -> bool:
        return not peer.doubtful and (peer.expires is None or peer.expires > self._now)

    def _holding(
        self, matches: Iterable[Match], new: Memory, after: Mapping[str, Record]
    ) -> Iterator[Match]:
        """The matches whose memories are still shown in the scope, with the vector compared."""
        scope = new.scope
        for match in matches:
            peer = match.peer
            memory_id = peer.id
            if self._vectors_from.get(memory_id) is not peer.edit:
                continue
            if not (peer.edit or self._lasts(peer)):
                continue
            if record := after.get(memory_id):
                if (memory := record.memory).scope == scope and not usage.hidden(memory):
                    yield match
            elif memory_id not in self._read:
                yield match
