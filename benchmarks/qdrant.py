"""What a vector search through memoryd costs over asking the same Qdrant collection directly."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from operator import methodcaller
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena, in_turns
from benchmarks.corpus import LIMIT, Corpus, Vectors
from benchmarks.figures import Figure
from benchmarks.options import Parser, corpus_of
from benchmarks.report import reporting
from benchmarks.tasks import timed
from benchmarks.work.searching import vector_series
from memoryd_server.indexes.qdrant.address import Address
from memoryd_server.indexes.qdrant.backend import DENSE, Filter, Search
from memoryd_server.indexes.qdrant.generations import PARTITION

_SEARCH = "search on Qdrant"
_PATIENCE_SECONDS = 3600
_BEAM = Search(Filter(), LIMIT).beam

_Searcher = Callable[[Vectors], object]


class _Edge:
    url = "qdrant-edge"

    def __init__(self, size: int) -> None:
        self._size = size

    def settled(self, folder: Path) -> bool:
        from memoryd_server.indexes.qdrant.edge_shard import FEWEST_CHANGES

        log = (folder / "server.log").read_text()
        return self._size < FEWEST_CHANGES or "optimised index" in log

    @contextmanager
    def searcher(self, folder: Path) -> Iterator[_Searcher]:
        import qdrant_edge as edge

        (config,) = folder.rglob("edge_config.json")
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

    def settled(self, folder: Path) -> bool:
        pb, qdrant = self._pb, self._qdrant
        requests = (pb.GetCollectionInfoRequest(collection_name=name) for name in self._names())
        states = (qdrant.call(qdrant.collections.Get, each).result.status for each in requests)
        return all(state == pb.CollectionStatus.Green for state in states)

    @contextmanager
    def searcher(self, folder: Path) -> Iterator[_Searcher]:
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


def _measure(arena: Arena, qdrant: _Edge | _Server, corpus: Corpus) -> Iterator[Figure]:
    memoryd = arena.open("memoryd", corpus, "--embedder=none", f"--index={qdrant.url}")
    folder = memoryd.get("server.folder")
    yield memoryd.import_corpus("import")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not qdrant.settled(folder):
        if time.monotonic() > deadline:
            raise TimeoutError("Qdrant did not finish optimising.")
        time.sleep(1)
    yield from in_turns([arena.bare_calls(corpus), *vector_series(_SEARCH, [memoryd])])
    # An Edge shard opens in one process only.
    memoryd.run(methodcaller("close"))
    with qdrant.searcher(folder) as search:
        seconds, _ = timed(search, corpus.queries.vectors, corpus.warm_ups.vectors)
    arena.descriptions["Qdrant"] = "the same collection and search effort, for ids alone"
    yield Figure.latency(_SEARCH, "Qdrant", seconds)


def main() -> None:
    parser = Parser("benchmarks.qdrant", __doc__)
    parser.add_corpus(size=100_000, queries=1000)
    parser.add_json()
    parser.add("--index", default=_Edge.url, help="qdrant-edge or qdrant://HOST:PORT")
    options = parser.parse_args()

    corpus = corpus_of(options)
    qdrant = _Edge(options.size) if options.index == _Edge.url else _Server(options.index)
    with closing(qdrant), reporting(options) as report, Arena(options, report.systems) as arena:
        report.add(_measure(arena, qdrant, corpus))
    _, bare, through, direct = (figure.value for figure in report.figures)
    print(f"\nmemoryd adds {through - direct - bare:.2f} ms beyond Qdrant and the bare call.")


if __name__ == "__main__":
    main()
