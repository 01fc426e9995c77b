"""Search: the index proposes, ranking orders, and the store supplies the memories."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.analysis.documents import Documents
from memoryd_server.analysis.filters import Selector
from memoryd_server.engine import matches, probe
from memoryd_server.engine.embedding import Embedding
from memoryd_server.engine.follower import Follower, changed_since
from memoryd_server.engine.names import find_space
from memoryd_server.engine.probe import Probe
from memoryd_server.model import vectors
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.records import Record, Shape, Space
from memoryd_server.ports.index import KeyArray, Selection
from memoryd_server.ports.store import Reader, Store
from memoryd_server.ranking import bm25, fusion, signals
from memoryd_server.ranking.signals import Signals

# Each arm of a hybrid search proposes at least this many, so that fusion has something to weigh.
_HYBRID_DEPTH = 50


class _Proposal(NamedTuple):
    keys: KeyArray
    statistics: bm25.Statistics | None
    signals: Signals | None
    # Whether the index may hold further candidates.
    cut_short: bool


class Search:
    def __init__(self, store: Store, follower: Follower, embedding: Embedding) -> None:
        self._store = store
        self._follower = follower
        self._embedding = embedding

    def pages(self, tenant: str, request: pb.SearchRequest) -> list[pb.SearchResponse]:
        selector = Selector(request.filter, time.time_ns())
        with self._store.read(tenant) as reader:
            space = find_space(reader, request.space)
        shape = space.shape if space else Shape(self._embedding.model, 0)
        wanted = probe.of_request(request, shape, self._embedding)
        hits = self._hits(space, selector, wanted) if space else []

        response = pb.SearchResponse(mode=wanted.mode)
        for record, score, similarity in hits:
            if not request.with_vectors:
                vectors.strip(record.memory)
            # NaN, which stands for no similarity, is not equal to itself.
            known = similarity if similarity == similarity else None
            response.hits.add(memory=record.memory, score=score, similarity=known)
        return _split(response)

    def _hits(
        self, space: Space, selector: Selector, wanted: Probe
    ) -> list[tuple[Record, float, float]]:
        hybrid = wanted.mode == pb.SEARCH_MODE_HYBRID
        depth = max(wanted.limit, _HYBRID_DEPTH) if hybrid else wanted.limit
        distrusted: set[int] = set()
        while True:
            with matches.select_exactly(self._store, self._follower, space, selector) as (s, at):
                proposal = _propose(s, selector, wanted, depth)
            with self._store.read(space.tenant) as reader:
                latest, changed = changed_since(reader, space, at)
                doubtful = sorted(distrusted.union(changed))
                table = _measure(reader, latest, selector, wanted, proposal, doubtful)
                keys, scores, similarities = _rank(table, wanted, proposal.statistics)
                found = {r.key: r for r in selector.passing(list(reader.by_keys(latest, keys)))}
            distrusted.update(key for key in keys if key not in found)
            # Candidates that changed or dropped out may have crowded out better ones.
            crowding = int(np.isin(proposal.keys, doubtful).sum()) if doubtful else 0
            if proposal.signals is None:
                crowding = max(crowding, int((~np.isin(proposal.keys, table["key"])).sum()))
            enough = not proposal.cut_short or depth - crowding >= wanted.limit
            if enough and len(found) == len(keys):
                return list(zip(map(found.__getitem__, keys), scores, similarities, strict=True))
            depth *= 2


def _propose(selection: Selection, selector: Selector, wanted: Probe, depth: int) -> _Proposal:
    arms, statistics = [], None
    if wanted.vector is not None and wanted.mode != pb.SEARCH_MODE_KEYWORD:
        arms.append(selection.nearest(wanted.vector, depth))
    if wanted.mode != pb.SEARCH_MODE_VECTOR:
        statistics = selection.statistics(selector.corpus, wanted.words)
        arms.append(selection.matching(statistics, depth))
    keys = arms[0] if len(arms) == 1 else np.union1d(*arms)
    measured = selection.signals(keys, wanted.vector, wanted.words)
    return _Proposal(keys, statistics, measured, any(len(arm) >= depth for arm in arms))


def _measure(
    reader: Reader,
    space: Space,
    selector: Selector,
    wanted: Probe,
    proposal: _Proposal,
    doubtful: Sequence[int],
) -> Signals:
    """The candidates' signals at the reader's revision."""
    known = proposal.signals
    if known is None:
        doubtful = sorted({*doubtful, *proposal.keys.tolist()})
    elif not doubtful:
        return known
    documents = Documents(list(matches.passing(reader, space, selector, doubtful)))
    fresh = signals.measure(documents, np.arange(len(documents)), wanted.vector, wanted.words)
    if known is None:
        return fresh
    return signals.joined(signals.subset(known, ~np.isin(known["key"], doubtful)), fresh)


def _rank(
    table: Signals, wanted: Probe, statistics: bm25.Statistics | None
) -> tuple[list[int], list[float], list[float]]:
    similarity = table["similarity"]
    if not len(similarity):
        return [], [], []
    if statistics is None:
        scores, eligible = similarity, ~np.isnan(similarity)
    elif wanted.mode == pb.SEARCH_MODE_KEYWORD:
        scores = bm25.score(table["word_counts"], table["length"], statistics)
        eligible = scores > 0
    else:
        scores = fusion.hybrid(table, statistics)
        eligible = ~np.isnan(similarity) | table["word_counts"].any(axis=1)
    if wanted.min_similarity is not None:
        eligible &= similarity >= wanted.min_similarity
    rows = eligible.nonzero()[0]
    rows = rows[signals.best(scores[rows], table["key"][rows], wanted.limit)]
    return table["key"][rows].tolist(), scores[rows].tolist(), similarity[rows].tolist()


def _split(response: pb.SearchResponse) -> list[pb.SearchResponse]:
    if response.ByteSize() <= limits.RESPONSE_BYTES:
        return [response]
    batches = by_bytes(response.hits, pb.Hit.ByteSize)
    return [pb.SearchResponse(hits=hits, mode=response.mode) for hits in batches]
