"""Gathers a search's candidates and their signals, true to the store at one revision."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import Query
from memoryd_server.analysis.question import Question
from memoryd_server.engine import matches
from memoryd_server.engine.probe import Probe
from memoryd_server.model.batches import at_least_one, by_bytes
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.index import KeyArray, Selection
from memoryd_server.ports.store import Reader
from memoryd_server.ranking import associations, keywords, periods, signals
from memoryd_server.ranking.fusion import Fusion
from memoryd_server.ranking.keywords import Keywords
from memoryd_server.ranking.signals import Signals
from memoryd_server.ranking.speakers import Speakers

# The most promising candidates have their thread mates fetched: about so many words of them on
# each side, and at most so many memories.
_SEEDS = 16
# A seed is one bit of a 64-bit number.
_MOST_SEEDS = 64
_MATE_WORDS = 35
_MOST_MATES = 10
# So many have their edges followed.
_LINKED_SEEDS = 8
# A speaker who wrote more of the memories than this is not crowded out by the others.
_MOST_SPOKEN = 0.9
# Of the memories that have been read, so much is kept for the answer. The rest is read again.
_KEPT_BYTES = 8 * limits.MIB

# Selects those of the search's memories that also pass a query.
Narrow = Callable[[Query], AbstractContextManager[Selection]]


class Candidates:
    """Made before the store is read, so that the index is never newer than the store's view."""

    def __init__(
        self, selection: Selection, narrow: Narrow, selector: Selector, probe: Probe, depth: int
    ) -> None:
        self._selection, self._selector, self._probe = selection, selector, probe
        self.vectors = probe.vectors
        self.keywords: Keywords | None = None
        self.fusion: Fusion | None = None
        self.pulls: list[associations.Pull] = []
        # The keys that pass the filter in the store, with their records while there is room.
        self._read: dict[int, Record | None] = {}
        self._room = _KEPT_BYTES
        self.depth, self._by_vector = depth, True
        arms: list[KeyArray] = []
        for test, own_depth in self._weigh(probe.question) if probe.question else ():
            with narrow(test) as narrowed:
                arms += self._arms(narrowed, own_depth)
        # Where the speaker has too few memories, the others must fill the limit.
        by_vector = self._by_vector or all(len(arm) < depth for arm in arms)
        arms += self._arms(selection, self.depth, by_vector)
        # Whether the index may hold further candidates.
        self.cut_short = any(len(arm) >= self.depth for arm in arms)
        if len(arms) != 1:
            arms = [np.array([*{key for arm in arms for key in arm.tolist()}], np.int64)]
        self.keys = arms[0]
        self._words = self.keywords.measuring if self.keywords else None
        self._known = selection.signals(self.keys, self.vectors, self._words)

    def _weigh(self, question: Question) -> list[tuple[Query, int]]:
        """Returns the groups that others could crowd out, each with its own number to propose."""
        probe, corpus = self._probe, self._selector.corpus
        if probe.mode == pb.SEARCH_MODE_KEYWORD:
            statistics = self._selection.statistics(corpus, keywords.looked_up(question, False))
            self.keywords = Keywords(question, statistics, hybrid=False)
            return []
        speakers, words = Speakers(question, probe.speaker), keywords.looked_up(question, True)
        statistics = self._selection.statistics(corpus, np.append(words, speakers.wanted.words))
        self.keywords = Keywords(question, statistics, True, probe.background.ignorance)
        self.fusion = Fusion(question, self.keywords, speakers, probe.background)
        if probe.pieces is not None and (focus := self.fusion.focus(probe.pieces)) is not None:
            self.vectors = np.concatenate((probe.vectors, focus[None]))

        apart, depth = [], self.depth
        if statistics.count <= depth:
            return []
        if 0 < statistics.holders[len(words) :].sum() < _MOST_SPOKEN * statistics.count:
            apart.append((speakers.own, depth * 5 // 4))
            self._by_vector = speakers.others_by_vector
            self.depth = max(depth // 2, probe.wanted)
        if question.periods:
            written = periods.written_in(question.periods, probe.preferences.now)
            apart.append((written, max(depth // 3, probe.wanted)))
        return apart

    def _arms(self, selection: Selection, depth: int, by_vector: bool = True) -> list[KeyArray]:
        arms = []
        if self.keywords and len(self.keywords.proposing.words):
            arms.append(selection.matching(self.keywords.proposing, depth))
        if by_vector and self._probe.mode != pb.SEARCH_MODE_KEYWORD and len(self.vectors):
            arms.append(selection.nearest(self.vectors[-1], depth))
        return arms

    def measure(self, reader: Reader, space: Space, doubtful: Sequence[int]) -> tuple[Signals, int]:
        """The signals, and how many of the index's proposals were wrong or out of date.

        What the index says of the `doubtful` keys does not count: they come from the store.
        """
        self._reader, self._space, self._doubtful = reader, space, doubtful
        if self._known is None:
            proposed = self.keys.tolist()
            table = self._stored(sorted({*doubtful, *proposed}))
            wasted = len(proposed) - len(self._read.keys() - doubtful)
        else:
            table = self._known
            if doubtful:
                table = signals.subset(table, np.flatnonzero(~np.isin(table["key"], doubtful)))
            wasted = len(self.keys) - len(table["key"])
            if doubtful:
                table = signals.joined(table, self._stored(doubtful))
        if self.fusion and space.linked and len(table["key"]):
            table = self._with_linked(table, self.fusion)
        if self.fusion and np.count_nonzero(table["thread"]):
            table = self._with_mates(table, self.fusion)
        return table, wasted

    def failing(self, keys: Sequence[int]) -> list[int]:
        """Those that are not in the store, or do not pass the filter there."""
        if unread := [key for key in keys if key not in self._read]:
            for _ in self._passing(unread):
                pass
        return [key for key in unread if key not in self._read]

    def records(self, keys: Sequence[int]) -> Iterator[Record]:
        """Of keys that are not `failing`."""
        unkept = [key for key in keys if not self._read[key]]
        again = matches.in_order(self._reader, self._space, unkept)
        return (self._read[key] or next(again) for key in keys)

    def _passing(self, keys: Sequence[int]) -> Iterator[list[Record]]:
        stored = self._selector.caller.attending(self._reader.by_keys(self._space, keys))
        for batch in at_least_one(by_bytes(stored, self._size)):
            records = self._selector.passing(batch)
            self._read.update((r.key, r if self._room >= 0 else None) for r in records)
            yield records

    def _size(self, record: Record) -> int:
        size = record.memory.ByteSize()
        self._room -= size
        return size

    def _stored(self, keys: Sequence[int]) -> Signals:
        return signals.joined(*map(self._measured, self._passing(keys)))

    def _measured(self, records: Sequence[Record]) -> Signals:
        if self._words is None:
            return signals.by_vector(records, self.vectors)
        documents = Documents(records)
        return signals.measure(documents, np.arange(len(documents)), self.vectors, self._words)

    def _with(self, table: Signals, keys: Iterable[int]) -> Signals:
        """Adds those of the keys that pass the filter."""
        new = sorted(set(keys).difference(table["key"].tolist(), self._doubtful))
        if not new:
            return table
        measured = None
        if self._known is not None:
            measured = self._selection.signals(np.array(new), self.vectors, self._words)
        return signals.joined(table, measured or self._stored(new))

    def _with_linked(self, table: Signals, fusion: Fusion) -> Signals:
        rows = signals.best(fusion.promise(table), table["key"], _LINKED_SEEDS)
        seeds, links = table["key"][rows].tolist(), self._reader.links(self._space)
        self.pulls = associations.pulls(seeds, {*links.leaving(seeds), *links.entering(seeds)})
        return self._with(table, (pull.other for pull in self.pulls))

    def _with_mates(self, table: Signals, fusion: Fusion) -> Signals:
        """Adds the mates that pass the filter, and puts the rows in the threads' order."""
        threaded = table["thread"].nonzero()[0]
        count = min(max(_SEEDS, self._probe.limit), _MOST_SEEDS)
        promise = fusion.promise(table)[threaded]
        seeds = threaded[signals.best(promise, table["key"][threaded], count)]
        threads, created, keys = (
            table[name][seeds].tolist() for name in ("thread", "created", "key")
        )
        assert self._words
        reach = min(math.ceil(_MATE_WORDS / self._words.mean_length), _MOST_MATES)
        mates = self._reader.around(
            self._space, list(zip(threads, created, keys, strict=True)), reach
        )
        # For each key, the seeds whose stretch of thread it is in.
        stretches = {key: 1 << seed for seed, key in enumerate(keys)}
        for seed, key in mates:
            stretches[key] = stretches.get(key, 0) | 1 << seed

        table = self._with(table, stretches)
        table = signals.subset(table, np.lexsort((table["key"], table["created"], table["thread"])))
        bits = np.array([stretches.get(key, 0) for key in table["key"].tolist()], np.uint64)
        # Whether no mate that passes the filter lies between a row and the one above.
        table["follows"] = np.zeros(len(bits), bool)
        table["follows"][1:] = bits[1:] & bits[:-1]
        return table
