"""LanceDB's hybrid search, given the same vectors. It runs on the peers' Python.

Set up as https://docs.lancedb.com/oss/v0-41-0/search/hybrid-search describes: a full-text index,
and the default reranker. Vector search is exact. Each scope is a table, with its own statistics.
"""

import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpus import Rows
from benchmarks.recall.labelled import LIMIT, Answers


@dataclass(frozen=True)
class Table:
    memories: Rows
    queries: Rows


def answers(python: Path, tables: list[Table]) -> list[Answers]:
    with TemporaryDirectory() as folder:
        exchange = Path(folder) / "exchange.pickle"
        exchange.write_bytes(pickle.dumps(tables))
        script = f"from {__name__} import search; search()"
        if subprocess.call(
            [python.absolute(), "-c", script, exchange], cwd=Path(__file__).parents[2]
        ):
            raise SystemExit("Measuring LanceDB failed.")
        found: list[Answers] = pickle.loads(exchange.read_bytes())
        return found


def search() -> None:
    import lancedb
    from lancedb.index import FTS

    exchange = Path(sys.argv[1])
    database, found = lancedb.connect(exchange.with_name("lance")), []
    for number, each in enumerate(pickle.loads(exchange.read_bytes())):
        rows = zip(each.memories.ids, each.memories.texts, each.memories.vectors, strict=True)
        table = database.create_table(
            f"scope{number}", [{"id": id, "text": text, "vector": v} for id, text, v in rows]
        )
        table.create_index("text", config=FTS())
        searches = (
            table.search(query_type="hybrid").vector(vector).text(text).distance_type("cosine")
            for text, vector in zip(each.queries.texts, each.queries.vectors, strict=True)
        )
        found.append([one.limit(LIMIT).to_arrow()["id"].to_pylist() for one in searches])
    exchange.write_bytes(pickle.dumps(found))
