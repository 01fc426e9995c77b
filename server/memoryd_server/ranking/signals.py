"""All that ranking may know about a search's candidates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis.documents import Sheet, cosines, unit_vectors
from memoryd_server.analysis.postings import Rows
from memoryd_server.model.records import Record
from memoryd_server.model.vectors import Floats
from memoryd_server.ranking.bm25 import Statistics, best_passages

# A row for each candidate: the columns of Documents, "similarity" with a column for each of the
# query's vectors, "passage" with the number of the passage that best matches the query's words,
# and "word_counts" with that passage's count of each word.
Signals = dict[str, NDArray[Any]]


def measure(documents: Sheet, rows: Rows, vectors: Floats, words: Statistics | None) -> Signals:
    """Without words, only what vector mode needs."""
    if words is None:
        return {"key": documents["key"][rows], "similarity": documents.similarity(rows, vectors)}
    signals = documents.take(rows)
    signals["similarity"] = documents.similarity(rows, vectors)
    signals["word_counts"], signals["passage"] = best_passages(
        documents.word_entries(rows, words.words), signals["length"], signals["passages"], words
    )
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


def joined(first: Signals, *rest: Signals) -> Signals:
    if not rest:
        return first
    return {name: np.concatenate([each[name] for each in (first, *rest)]) for name in first}


def best(scores: NDArray[Any], keys: NDArray[np.int64], limit: int) -> Rows:
    """The rows of the highest scores, best first. Of equals, the first to arrive wins."""
    if len(scores) <= 4 * limit + 128:
        order: Rows = np.lexsort((keys, -scores))
        return order[:limit]
    rows: Rows = (scores >= np.partition(scores, -limit)[-limit]).nonzero()[0]
    return rows.take(np.lexsort((keys.take(rows), -scores.take(rows)))[:limit])
