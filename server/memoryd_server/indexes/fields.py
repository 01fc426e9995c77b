"""Answers the leaves of a query from postings of memories' terms and numbers."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import query, terms
from memoryd_server.analysis.postings import Postings, Run, hashes
from memoryd_server.model.records import Record

_EXPIRING = hashes(["expire_time"])


class Fields:
    def __init__(self, records: Sequence[Record]) -> None:
        flat = terms.Flat([record.memory for record in records])
        numbers = [number for _, values in flat.numbers.values() for number in values]
        try:
            floats = np.array(numbers, np.float64)
        except OverflowError:
            floats = np.array(list(map(query.as_float, numbers)))
        self._terms = _postings(flat.terms, flat.terms.values())
        self._numbers = _postings(flat.numbers, [rows for rows, _ in flat.numbers.values()], floats)

    def having(self, test: query.Terms | query.Range, size: int) -> query.Mask:
        mask = np.zeros(size, bool)
        if isinstance(test, query.Terms):
            for _, rows, _ in self._terms.find(hashes(test.terms)):
                mask[rows] = True
        else:
            for _, rows, values in self._numbers.find(hashes((test.field,))):
                mask[rows[(values >= test.low) & (values <= test.high)]] = True
        return mask

    def expiring(self) -> bool:
        return next(self._terms.find(_EXPIRING), None) is not None

    def extend(self, other: "Fields", first_row: int) -> None:
        self._terms.extend(other._terms, first_row)
        self._numbers.extend(other._numbers, first_row)

    def keep(self, kept: query.Mask) -> None:
        self._terms.keep(kept)
        self._numbers.keep(kept)


def _postings(
    names: Iterable[str], groups: Iterable[list[int]], values: NDArray[Any] | None = None
) -> Postings:
    groups = list(groups)
    rows = np.fromiter(chain.from_iterable(groups), np.int32)
    counts = np.fromiter(map(len, groups), np.int64)
    values = np.zeros(len(rows), bool) if values is None else values
    return Postings(Run.grouped(hashes(names), counts, rows, values))
