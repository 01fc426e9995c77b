"""LanceDB's hybrid search, given the same vectors. It runs on the peers' Python.

Set up as https://docs.lancedb.com/oss/v0-41-0/search/hybrid-search describes: a full-text index,
and the default reranker. Vector search is exact. Each scope is a table, with its own statistics.
"""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import Rows
from benchmarks.recall.labelled import LIMIT, Answers
from benchmarks.workers import Worker


@dataclass(frozen=True)
class Table:
    memories: Rows
    queries: Rows


def answers(python: Path, tables: list[Table]) -> list[Answers]:
    with Worker(python, f"{__name__}:Database") as run:
        return [run(Database.search, f"scope{n}", table) for n, table in enumerate(tables)]


class Database:
    def __init__(self) -> None:
        import lancedb

        self._folder = TemporaryDirectory()
        self._database = lancedb.connect(self._folder.name)

    def search(self, name: str, given: Table) -> Answers:
        from lancedb.index import FTS

        memories, queries = given.memories, given.queries
        rows = zip(memories.ids, memories.texts, memories.vectors, strict=True)
        table = self._database.create_table(
            name, [{"id": id, "text": text, "vector": v} for id, text, v in rows]
        )
        table.create_index("text", config=FTS())
        searches = (
            table.search(query_type="hybrid").vector(vector).text(text).distance_type("cosine")
            for text, vector in zip(queries.texts, queries.vectors, strict=True)
        )
        return [one.limit(LIMIT).to_arrow()["id"].to_pylist() for one in searches]

    def close(self) -> None:
        self._folder.cleanup()
