"""Compares a table's rows with those that the store's memories would make."""

from collections.abc import Sequence

import numpy as np

from memoryd_server.analysis.words import Chunks
from memoryd_server.indexes.embedded import parts
from memoryd_server.indexes.embedded.table import Table
from memoryd_server.model.records import Record

# Another processor may have made the unit vectors that a checkpoint holds.
_ROUNDING = 1e-6


def differing(table: Table, records: Sequence[Record]) -> list[int]:
    """A row's digest stands for its postings."""
    part, units = parts.of_records(records, Chunks())
    with table.lock:
        rows = table.rows(part.columns["key"])
        held = np.isin(part.columns["key"], table["key"][rows])
        same = np.ones(len(rows), bool)
        for name, values in part.columns.items():
            ours, theirs = table[name][rows], values[held]
            equal = (ours == theirs) | ((ours != ours) & (theirs != theirs))
            same &= equal.all(axis=tuple(range(1, equal.ndim)))
        if len(places := table.vector_rows(rows[same])):
            asked = np.zeros(len(part), bool)
            asked[held.nonzero()[0][same]] = True
            close = abs(table.units(places) - units[part.of_vectors(asked)]) <= _ROUNDING
            owners = same.nonzero()[0].repeat(table["windows"][rows[same]])
            same[owners[~close.all(axis=1)]] = False
    keys: list[int] = part.columns["key"][held][~same].tolist()
    return keys
