"""Gathers a search's candidates and their signals, true to the store at one revision."""

import math
from collections.abc import Sequence

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server.analysis import words
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches
from memoryd_server.engine.probe import Probe
from memoryd_server.model.records import Space
from memoryd_server.ports.index import Selection
from memoryd_server.ports.store import Reader
from memoryd_server.ranking import signals
from memoryd_server.ranking.fusion import Fusion
from memoryd_server.ranking.signals import Signals

# The most promising candidates have their thread mates fetched: about so many words of them on
# each side, and at most so many memories.
_SEEDS = 16
# A seed is one bit of a 64-bit number.
_MOST_SEEDS = 64
_MATE_WORDS = 35
_MOST_MATES = 10


class Candidates:
    """Made before the store is read, so that the index is never newer than the store's view."""

    def __init__(self, selection: Selection, selector: Selector, probe: Probe, depth: int) -> None:
        self._selection, self._selector, self._probe = selection, selector, probe
        self._vectors, self._words = probe.vectors, words.NONE
        self.fusion: Fusion | None = None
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
            arms.append(selection.nearest(self._vectors[-1], depth))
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
        if self._known is None:
            table = self._stored(reader, space, sorted({*doubtful, *self.keys.tolist()}))
            trusted = ~np.isin(self.keys, doubtful) & np.isin(self.keys, table["key"])
            wasted = len(self.keys) - int(np.count_nonzero(trusted))
        else:
            table = self._known
            if doubtful:
                table = signals.subset(table, np.flatnonzero(~np.isin(table["key"], doubtful)))
            wasted = len(self.keys) - len(table["key"])
            if doubtful:
                table = signals.joined(table, self._stored(reader, space, doubtful))
        if self.fusion and np.count_nonzero(table["thread"]):
            table = self._with_mates(reader, space, table, self.fusion, doubtful)
        return table, wasted

    def _stored(self, reader: Reader, space: Space, keys: Sequence[int]) -> Signals:
        documents = Documents(list(matches.passing(reader, space, self._selector, keys)))
        return signals.measure(documents, np.arange(len(documents)), self._vectors, self._words)

    def _with_mates(
        self, reader: Reader, space: Space, table: Signals, fusion: Fusion, doubtful: Sequence[int]
    ) -> Signals:
        """Adds the mates that pass the filter, and puts the rows in the threads' order."""
        threaded = table["thread"].nonzero()[0]
        count = min(max(_SEEDS, self._probe.limit), _MOST_SEEDS)
        promise = fusion.promise(table)[threaded]
        seeds = threaded[signals.best(promise, table["key"][threaded], count)]
        threads, created, keys = (
            table[name][seeds].tolist() for name in ("thread", "created", "key")
        )
        reach = min(math.ceil(_MATE_WORDS / self.statistics.mean_length), _MOST_MATES)
        mates = reader.around(space, list(zip(threads, created, keys, strict=True)), reach)
        # For each key, the seeds whose stretch of thread it is in.
        stretches = {key: 1 << seed for seed, key in enumerate(keys)}
        for seed, key in mates:
            stretches[key] = stretches.get(key, 0) | 1 << seed

        new = sorted(set(stretches).difference(table["key"].tolist(), doubtful))
        if new:
            measured = None
            if self._known is not None:
                measured = self._selection.signals(np.array(new), self._vectors, self._words)
            table = signals.joined(table, measured or self._stored(reader, space, new))
        table = signals.subset(table, np.lexsort((table["key"], table["created"], table["thread"])))
        bits = np.array([stretches.get(key, 0) for key in table["key"].tolist()], np.uint64)
        # Whether no mate that passes the filter lies between a row and the one above.
        table["follows"] = np.zeros(len(bits), bool)
        table["follows"][1:] = bits[1:] & bits[:-1]
        return table
