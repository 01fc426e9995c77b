"""LanceDB, in the caller's process. Its one flag names another vector index, such as IvfPq.

Set up as https://docs.lancedb.com/performance and its pages on indexing describe: one bulk `add`
into an empty table, IVF_RQ since searches have filters, and bitmaps for labels with few values.
"""

from collections.abc import Sequence
from pathlib import Path

import lancedb
import pyarrow as pa
from lancedb import index

from benchmarks.corpus import LABELS, LIMIT, Hits, Query, Rows
from benchmarks.systems import System

# Each is a search_effort, whose default is 0.5, and a refine_factor, whose default is none.
_EFFORTS = {
    f"effort={effort} refine={refine}": (effort, refine)
    for effort, refine in [(0.25, 2), (0.4, 2), (0.5, 2), (0.75, 2), (1, 2), (1, 5), (1, 20)]
}


class Lance(System):
    efforts = tuple(_EFFORTS)

    def __init__(self, folder: Path, flags: list[str]) -> None:
        (kind,) = flags or ["IvfRq"]
        name = f"LanceDB {lancedb.__version__} with {kind}"
        self.description = f"{name}, in process: no network hop. It does not sync its writes"
        self._vector_index = getattr(index, kind)(distance_type="cosine")
        self._database = lancedb.connect(folder)

    def add(self, rows: Rows) -> None:
        self._table.add(_arrow(rows))

    def store(self, batches: Sequence[Rows]) -> None:
        data = pa.concat_tables(map(_arrow, batches))
        self._table = self._database.create_table("memories", schema=data.schema)
        self._table.add(data)
        self._table.create_index("vector", config=self._vector_index)
        self._table.create_index("text", config=index.FTS())
        for label in LABELS:
            self._table.create_index(label, config=index.Bitmap())

    def count(self) -> int:
        return self._table.count_rows()

    def search(self, query: Query) -> Hits:
        if query.text:
            search = self._table.search(query_type="hybrid").vector(query.vector).text(query.text)
            search = search.select(["id", "text"])
        else:
            search = self._table.search(query.vector).select(["id", "text", "_distance"])
        if query.where:
            label, values = query.where
            search = search.where(f"{label} IN ({', '.join(map(str, values))})", prefilter=True)
        if self.effort:
            effort, refine = _EFFORTS[self.effort]
            search = search.search_effort(effort).refine_factor(refine)
        found = search.distance_type("cosine").limit(LIMIT).to_arrow()
        return list(zip(found["id"].to_pylist(), found["text"].to_pylist(), strict=True))

    def close(self) -> None:
        """It holds nothing that needs closing."""


def _arrow(rows: Rows) -> pa.Table:
    vectors = pa.FixedSizeListArray.from_arrays(rows.vectors.ravel(), rows.vectors.shape[1])
    labels = {label: [each[label] for each in rows.labels] for label in LABELS}
    return pa.table({"id": rows.ids, "text": rows.texts, "vector": vectors, **labels})
