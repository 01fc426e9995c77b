"""Search: the index proposes, ranking orders, and the store supplies the memories."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import pacing
from memoryd_server.analysis import query
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches
from memoryd_server.engine.answers import Answers
from memoryd_server.engine.backgrounds import Backgrounds
from memoryd_server.engine.candidates import Candidates
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.follower import Follower, changed_since, current
from memoryd_server.engine.hits import Answer, Neighbours
from memoryd_server.engine.names import find_space
from memoryd_server.engine.probe import Probe
from memoryd_server.engine.scoring import Scoring
from memoryd_server.errors import Failure
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Shape, Space
from memoryd_server.ports.index import Selection
from memoryd_server.ports.store import Reader, Store

# Where scores are more than one arm's own, each arm proposes at least this many.
_DEPTH = 48
_MOST_SEEN = 1024


class _Changed(Exception):
    pass


_Pages = Iterator[pb.SearchResponse]
# Gives the space as a reader has it, and the keys that have changed since.
_Changes = Callable[[Reader, Space], tuple[Space, list[int]]]


def _any_changes(reader: Reader, space: Space) -> tuple[Space, list[int]]:
    return changed_since(reader, space, space.revision)


def _no_changes(reader: Reader, space: Space) -> tuple[Space, list[int]]:
    if current(reader, space).revision != space.revision:
        raise _Changed
    return space, []


class Search:
    def __init__(
        self, store: Store, follower: Follower, embedding: Embedding, answers: Answers, local: bool
    ) -> None:
        """`local` says that the store and the index both work in this process."""
        self._single_file = pacing.SingleFile() if local else None
        self._store = store
        self._follower = follower
        self._embedding = embedding
        self._backgrounds = Backgrounds(embedding)
        self._answers = answers
        # Each space as its last search found it, and whether the one before found the same.
        self._seen: dict[tuple[str, str], tuple[Space, bool]] = {}

    def pages(self, caller: Caller, request: pb.SearchRequest) -> _Pages:
        selector = Selector(caller, request.filter, time.time_ns(), not request.include_hidden)
        name = caller.tenant, request.space
        seen, steady = self._seen.get(name, (None, False))
        if steady:
            # This spares a read. The one that fetches the hits shows whether the space changed.
            with suppress(Failure, _Changed):
                return self._pages(seen, selector, request, _no_changes)
            self._seen.pop(name, None)
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
        if space is None or space.unsettled:
            self._seen.pop(name, None)
            return self._pages(None, selector, request, _any_changes)
        if len(self._seen) >= _MOST_SEEN:
            self._seen.clear()
        self._seen[name] = space, space == seen
        return self._pages(space, selector, request, _any_changes)

    def _pages(
        self, space: Space | None, selector: Selector, request: pb.SearchRequest, changes: _Changes
    ) -> _Pages:
        shape = space.shape if space else Shape(self._embedding.model, 0)
        tenant = selector.caller.tenant
        probe = Probe(tenant, request, shape, self._embedding, self._backgrounds)
        if space is None:
            return iter([pb.SearchResponse(mode=probe.mode)])
        answer = partial(self._answer, space, selector, probe, request, changes)
        return self._single_file.run(answer) if self._single_file else answer()

    def _answer(
        self,
        space: Space,
        selector: Selector,
        probe: Probe,
        request: pb.SearchRequest,
        changes: _Changes,
    ) -> _Pages:
        depth = probe.wanted if probe.mode == pb.SEARCH_MODE_VECTOR else max(probe.wanted, _DEPTH)
        # Keyword statistics come from the index alone, so only other searches can let it lag.
        if changes is _any_changes and probe.question is None:
            space = self._follower.at_hand(space)

        def narrow(test: query.Query) -> AbstractContextManager[Selection]:
            return self._follower.select(space, query.all_of(selector.wide, test))

        distrusted: set[int] = set()
        while True:
            with matches.select_exactly(self._store, self._follower, space, selector) as selection:
                candidates = Candidates(selection, narrow, selector, probe, depth)
                with self._store.read(space.tenant) as reader:
                    latest, changed = changes(reader, space)
                    doubtful = sorted({*distrusted, *changed})
                    table, wasted = candidates.measure(reader, latest, doubtful)
                    scoring = Scoring(table, candidates, probe)
                    failing = candidates.failing(scoring.keys)
                    # Proposals that were wrong may have crowded out better ones.
                    enough = candidates.depth - wasted >= probe.wanted or not candidates.cut_short
                    if enough and not failing:
                        answer = Answer(
                            request,
                            probe.mode,
                            probe.question,
                            candidates.vectors,
                            scoring.found(request.explain),
                            candidates.records,
                            Neighbours(reader, latest, selector, request.neighbours),
                        )
                        return self._answers.hold(selector.caller, answer.pages())
            distrusted.update(failing)
            selector.caller.check()
            depth *= 2
