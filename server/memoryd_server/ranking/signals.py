"""All that ranking may know about a search's candidates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.documents import Sheet, cosines, unit_vectors
from memoryd_server.analysis.postings import Rows
from memoryd_server.analysis.words import Hashes
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats

# A row for each candidate: the columns of Documents, "similarity" with a column for each of the
# query's vectors, and "word_counts" with a column for each of its words.
Signals = dict[str, NDArray[Any]]


def measure(documents: Sheet, rows: Rows, vectors: Floats, words: Hashes | None) -> Signals:
    """Without words, only what vector mode needs."""
    if words is None:
        return {"key": documents["key"][rows], "similarity": documents.similarity(rows, vectors)}
    signals = documents.take(rows)
    signals["similarity"] = documents.similarity(rows, vectors)
    signals["word_counts"] = documents.word_counts(rows, words)
    return signals


def by_vector(records: Sequence[Record], vectors: Floats) -> Signals:
    """As `measure` without words, and without reading the texts."""
    similarity = np.full((len(records), 1), np.nan)
    units, owners = unit_vectors(records)
    if len(owners) and len(vectors):
        np.fmax.at(similarity, owners, cosines(units, vectors))
    return {"key": np.array([record.key for record in records], np.int64), "similarity": similarity}


def subset(signals: Signals, rows: Rows) -> Signals:
    return {name: values.take(rows, axis=0) for name, values in signals.items()}


def joined(first: Signals, second: Signals) -> Signals:
    return {name: np.concatenate((values, second[name])) for name, values in first.items()}


def best(scores: NDArray[Any], keys: NDArray[np.int64], limit: int) -> Rows:
    """The rows of the highest scores, best first. Of equals, the first to arrive wins."""
    if len(scores) <= 4 * limit + 128:
        order: Rows = np.lexsort((keys, -scores))
        return order[:limit]
    rows: Rows = (scores >= np.partition(scores, -limit)[-limit]).nonzero()[0]
    return rows.take(np.lexsort((keys.take(rows), -scores.take(rows)))[:limit])
