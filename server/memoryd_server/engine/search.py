"""Search: the index proposes, ranking orders, and the store supplies the memories."""

import time

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import hits, matches
from memoryd_server.engine.candidates import Candidates
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.engine.hits import Found
from memoryd_server.engine.names import find_space
from memoryd_server.engine.probe import Probe
from memoryd_server.engine.scoring import Scoring
from memoryd_server.model.records import Shape, Space
from memoryd_server.ports.store import Store

# Where scores are more than one arm's own, each arm proposes at least this many.
_DEPTH = 48
# Diversity chooses among this many times the limit.
_DIVERSE_AMONG = 4


class Search:
    def __init__(self, store: Store, follower: Follower, embedding: Embedding) -> None:
        self._store = store
        self._follower = follower
        self._embedding = embedding

    def pages(self, tenant: str, request: pb.SearchRequest) -> list[pb.SearchResponse]:
        selector = Selector(request.filter, time.time_ns(), for_search=not request.include_hidden)
        with self._store.read(tenant) as reader:
            space = find_space(reader, request.space)
        space = None if space and space.unsettled else space
        shape = space.shape if space else Shape(self._embedding.model, 0)
        probe = Probe(tenant, request, shape, self._embedding)
        found = self._find(space, selector, probe, request) if space else []
        return hits.pages(found, probe.mode, request)

    def _find(
        self, space: Space, selector: Selector, probe: Probe, request: pb.SearchRequest
    ) -> list[Found]:
        wanted = probe.limit * (_DIVERSE_AMONG if probe.preferences.diversity else 1)
        depth = wanted if probe.mode == pb.SEARCH_MODE_VECTOR else max(wanted, _DEPTH)
        distrusted: set[int] = set()
        while True:
            with matches.select_exactly(self._store, self._follower, space, selector) as (s, at):
                candidates = Candidates(s, selector, probe, depth)
                with self._store.read(space.tenant) as reader:
                    latest, changed = changed_since(reader, space, at)
                    table, wasted = candidates.measure(
                        reader, latest, sorted({*distrusted, *changed})
                    )
                    scoring = Scoring(table, candidates, probe, wanted)
                    by_key = candidates.records(scoring.keys)
                    # Proposals that were wrong may have crowded out better ones.
                    if len(by_key) == len(scoring.keys) and (
                        depth - wasted >= wanted or not candidates.cut_short
                    ):
                        found = scoring.found(
                            [by_key[key] for key in scoring.keys], request.explain
                        )
                        hits.add_neighbours(found, reader, latest, selector, request.neighbours)
                        return found
            distrusted.update(key for key in scoring.keys if key not in by_key)
            depth *= 2
