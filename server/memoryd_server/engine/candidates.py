"""Gathers a search's candidates and their signals, true to the store at one revision."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server.analysis import words
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine.probe import Probe
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.index import Selection
from memoryd_server.ports.store import Reader
from memoryd_server.ranking import associations, signals
from memoryd_server.ranking.fusion import Fusion
from memoryd_server.ranking.signals import Signals

# The most promising candidates have their thread mates fetched: about so many words of them on
# each side, and at most so many memories.
_SEEDS = 16
# A seed is one bit of a 64-bit number.
_MOST_SEEDS = 64
_MATE_WORDS = 35
_MOST_MATES = 10
# So many have their edges followed.
_LINKED_SEEDS = 8
_NO_KEYS = np.empty(0, np.int64)


class Candidates:
    """Made before the store is read, so that the index is never newer than the store's view."""

    def __init__(self, selection: Selection, selector: Selector, probe: Probe, depth: int) -> None:
        self._selection, self._selector, self._probe = selection, selector, probe
        self._vectors = probe.vectors
        self._words: words.Hashes | None = None
        self.fusion: Fusion | None = None
        self.pulls: list[associations.Pull] = []
        self._read: dict[int, Record] = {}
        arms = []
        if question := probe.question:
            hybrid = probe.mode == pb.SEARCH_MODE_HYBRID
            self._words = question.words
            if hybrid:
                self._words = np.concatenate((question.words, words.in_source(question.words)))
            statistics = selection.statistics(selector.corpus, self._words)
            if hybrid:
                self.fusion = Fusion(question, statistics)
                self.statistics = self.fusion.proposing
                if (
                    probe.pieces is not None
                    and (focus := self.fusion.focus(probe.pieces)) is not None
                ):
                    self._vectors = np.concatenate((probe.vectors, focus[None]))
            else:
                weights = statistics.weights * question.weights
                self.statistics = statistics.with_words(question.words, weights)
            arms.append(selection.matching(self.statistics, depth))
        if probe.mode != pb.SEARCH_MODE_KEYWORD:
            near = len(self._vectors) > 0
            arms.append(selection.nearest(self._vectors[-1], depth) if near else _NO_KEYS)
        self.keys = (
            arms[0] if len(arms) == 1 else np.array([*{*np.concatenate(arms).tolist()}], int)
        )
        # Whether the index may hold further candidates.
        self.cut_short = any(len(arm) >= depth for arm in arms)
        self._known = selection.signals(self.keys, self._vectors, self._words)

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

    def records(self, keys: Sequence[int]) -> dict[int, Record]:
        """From the store, and only those that pass the filter there."""
        if unread := [key for key in keys if key not in self._read]:
            self._passing(unread)
        return {key: self._read[key] for key in keys if key in self._read}

    def _passing(self, keys: Sequence[int]) -> list[Record]:
        stored = self._reader.by_keys(self._space, keys)
        records = self._selector.passing(list(self._selector.caller.attending(stored)))
        self._read.update((record.key, record) for record in records)
        return records

    def _stored(self, keys: Sequence[int]) -> Signals:
        records = self._passing(keys)
        if self._words is None:
            return signals.by_vector(records, self._vectors)
        documents = Documents(records)
        return signals.measure(documents, np.arange(len(documents)), self._vectors, self._words)

    def _with(self, table: Signals, keys: Iterable[int]) -> Signals:
        """Adds those of the keys that pass the filter."""
        new = sorted(set(keys).difference(table["key"].tolist(), self._doubtful))
        if not new:
            return table
        measured = None
        if self._known is not None:
            measured = self._selection.signals(np.array(new), self._vectors, self._words)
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
        reach = min(math.ceil(_MATE_WORDS / self.statistics.mean_length), _MOST_MATES)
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
