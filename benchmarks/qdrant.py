"""What a vector search through memoryd costs over asking the same Qdrant collection directly."""

import argparse
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import platformdirs

from benchmarks.corpus import Corpus, Vectors
from benchmarks.figures import Figure, timed
from benchmarks.floor import bare_call
from benchmarks.report import show
from benchmarks.systems.memoryd import Memoryd
from benchmarks.trial import Outcome
from benchmarks.wordnet import DEBIAN_WORDNET, load_corpus
from benchmarks.workloads import LIMIT, import_memories, vector_search
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.indexes.qdrant.backend import DENSE, Filter, Search
from memoryd_server.indexes.qdrant.generations import PARTITION

_PATIENCE_SECONDS = 3600
_BEAM = Search(Filter(), LIMIT).beam

_Searcher = Callable[[Vectors], object]


class _Edge:
    url = "qdrant-edge"

    def __init__(self, folder: Path, size: int) -> None:
        self._folder, self._size = folder, size

    def settled(self) -> bool:
        from memoryd_server.indexes.qdrant.edge_shard import FEWEST_CHANGES

        log = (self._folder / "server.log").read_text()
        return self._size < FEWEST_CHANGES or "optimised index" in log

    @contextmanager
    def searcher(self) -> Iterator[_Searcher]:
        import qdrant_edge as edge

        (config,) = self._folder.rglob("edge_config.json")
        with closing(edge.EdgeShard.load(str(config.parent))) as shard:
            commonest = shard.facet(edge.FacetRequest(PARTITION, 1)).hits[0].value
            where = edge.Filter([edge.FieldCondition(PARTITION, edge.MatchValue(commonest))])
            params = edge.SearchParams(_BEAM, acorn=edge.AcornSearchParams(True))

            def search(vector: Vectors) -> object:
                query = edge.Query.Nearest([vector.tolist()], DENSE)
                return shard.query(
                    edge.QueryRequest(LIMIT, query=query, filter=where, params=params)
                )

            yield search

    def close(self) -> None:
        pass


class _Server:
    """Its collections have a prefix of their own, and are deleted at the end."""

    def __init__(self, url: str) -> None:
        from qdrant_client import grpc

        from memoryd_server.indexes.qdrant.connection import Connection

        self._pb: Any = grpc
        self._prefix = f"bench{secrets.token_hex(4)}"
        self.url = f"{url}{'&' if '?' in url else '?'}prefix={self._prefix}"
        self._qdrant = Connection(Address.parse(self.url), None)

    def settled(self) -> bool:
        pb, qdrant = self._pb, self._qdrant
        requests = (pb.GetCollectionInfoRequest(collection_name=name) for name in self._names())
        states = (qdrant.call(qdrant.collections.Get, each).result.status for each in requests)
        return all(state == pb.CollectionStatus.Green for state in states)

    @contextmanager
    def searcher(self) -> Iterator[_Searcher]:
        pb, qdrant, (name,) = self._pb, self._qdrant, self._names()
        facet = pb.FacetCounts(collection_name=name, key=PARTITION, limit=1)
        commonest = qdrant.call(qdrant.points.Facet, facet).hits[0].value.string_value
        request = pb.QueryPoints(
            collection_name=name,
            using=DENSE,
            limit=LIMIT,
            filter={"must": [{"field": {"key": PARTITION, "match": {"keyword": commonest}}}]},
            params={"hnsw_ef": _BEAM, "acorn": {"enable": True}},
        )
        window = request.query.nearest.multi_dense.vectors.add()

        def search(vector: Vectors) -> object:
            window.data[:] = vector.tolist()
            return qdrant.points.Query(request)

        yield search

    def close(self) -> None:
        with closing(self._qdrant) as qdrant:
            for name in self._names():
                request = self._pb.DeleteCollection(collection_name=name)
                qdrant.call(qdrant.collections.Delete, request)

    def _names(self) -> list[str]:
        request = self._pb.ListCollectionsRequest()
        listed = self._qdrant.call(self._qdrant.collections.List, request).collections
        return [each.name for each in listed if each.name.startswith(f"{self._prefix}_")]


def _measure(qdrant: _Edge | _Server, corpus: Corpus, folder: Path) -> dict[str, Outcome]:
    with closing(Memoryd(folder, ["--embedder=none", f"--index={qdrant.url}"])) as memoryd:
        imported = import_memories(memoryd, corpus)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not qdrant.settled():
            if time.monotonic() > deadline:
                raise TimeoutError("Qdrant did not finish optimising.")
            time.sleep(1)
        through = [imported, *vector_search(memoryd, corpus)]
    with qdrant.searcher() as search:
        latency, _ = timed(search, corpus.queries.vectors, corpus.warm_ups.vectors)
    return {
        "memoryd": Outcome(memoryd.description, through),
        "Qdrant": Outcome(
            "the same collection and search effort, for ids alone",
            [Figure("vector search", latency=latency)],
        ),
        "gRPC": Outcome("an empty Python server's unary call", [bare_call(corpus, folder)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks.qdrant", description=__doc__)
    add = parser.add_argument
    add("--index", default=_Edge.url, help="qdrant-edge or qdrant://HOST:PORT")
    add("--size", type=int, default=100_000, help="memories to import")
    add("--queries", type=int, default=1000, help="searches to time")
    add("--wordnet", type=Path, default=DEBIAN_WORDNET, help="WordNet's dict folder")
    add("--cache", type=Path, default=platformdirs.user_cache_path("memoryd") / "benchmarks")
    options = parser.parse_args()

    corpus = load_corpus(options.wordnet, options.cache, options.size, options.queries)
    with TemporaryDirectory(dir=options.cache) as name:
        folder, on_edge = Path(name), options.index == _Edge.url
        qdrant = _Edge(folder, options.size) if on_edge else _Server(options.index)
        with closing(qdrant):
            outcomes = _measure(qdrant, corpus, folder)
    show(f"{options.size:,} memories, {options.queries:,} queries on {options.index}", outcomes)
    latencies = (outcome.figures[-1].latency for outcome in outcomes.values())
    through, direct, bare = (latency.median_ms for latency in latencies if latency)
    print(f"\nmemoryd adds {through - direct - bare:.2f} ms beyond Qdrant and the bare call.")


if __name__ == "__main__":
    main()
