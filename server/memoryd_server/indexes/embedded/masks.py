"""Which rows of a table pass a query."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from memoryd_server.analysis import query, terms
from memoryd_server.analysis.postings import Rows, Values, hashes, starts
from memoryd_server.analysis.query import Mask, Query
from memoryd_server.indexes.embedded.parts import SCALARS

if TYPE_CHECKING:
    from memoryd_server.indexes.embedded.table import Table

EXPIRY = terms.as_time("expire_time")
KEPT = 8
_LONG_PIECE = 512
# A term that at most this share of the rows have is answered from its rows, without a mask of all.
_FEW_SHARE = 1 / 64
_NO_ROWS = np.empty(0, np.int32)


class Chosen:
    """Rows that never change, with what searches work out from them."""

    def __init__(self, which: Values, among: int) -> None:
        """`which` is a mask, or else rising row numbers."""
        self.among = among
        self._which = which
        self._is_mask = which.dtype == bool
        self.count = int(np.count_nonzero(which)) if self._is_mask else len(which)
        self.everything = self.count == among
        self.by_vector: Chosen | None = None
        self.size: NDArray[np.float64] | None = None

    @cached_property
    def mask(self) -> Mask:
        return self._which if self._is_mask else _marked(self.among, [self._which])

    @property
    def rows(self) -> Rows:
        return self._which.nonzero()[0] if self._is_mask else self._which

    @cached_property
    def bits(self) -> NDArray[np.uint8]:
        return np.packbits(self.mask, bitorder="little")


class Masks:
    """Recent queries' answers hold until the table changes or one of its memories expires."""

    def __init__(self) -> None:
        self._recent: dict[Query, Chosen] = {}
        self._expiring = False
        # No memory expires after the first of these times and before the second.
        self._since, self._until = -math.inf, math.inf

    def changed(self, expiries: Values) -> None:
        """Given the expiry of each row that was written."""
        self._recent.clear()
        if len(expiries) and not math.isnan(np.fmin.reduce(expiries)):
            self._expiring = True
            self._until = min(self._until, _first_after(expiries, self._since))

    def passing(self, table: "Table", test: Query) -> Chosen:
        return self._recall(table, self._steady(table, test))

    def _steady(self, table: "Table", test: Query) -> Query:
        """The same test, put in a way that stays the same from call to call."""
        if isinstance(test, query.And | query.Or):
            parts = [self._steady(table, part) for part in test.parts]
            return query.all_of(*parts) if isinstance(test, query.And) else query.any_of(*parts)
        if isinstance(test, query.Not):
            return query.negate(self._steady(table, test.part))
        if not (isinstance(test, query.Elapsed) and test.field == EXPIRY):
            return test
        if not self._expiring:
            return query.NOTHING
        if test.high >= self._until:
            self._since, self._until = test.high, _first_after(table[EXPIRY], test.high)
        if self._since == -math.inf:
            return query.NOTHING
        return query.Range(EXPIRY, high=min(test.high, self._since))

    def _recall(self, table: "Table", test: Query) -> Chosen:
        chosen = self._recent.pop(test, None)
        if chosen is None:
            # The last part says which memories are shown at all, and seldom differs.
            if isinstance(test, query.And) and test.parts:
                rest, last = (
                    query.all_of(*test.parts[:-1]),
                    self._recall(table, test.parts[-1]).mask,
                )
            else:
                rest, last = test, table["alive"]
            which = last.copy() if rest == query.EVERYTHING else _passing(table, rest, last)
            chosen = Chosen(which, len(table))
        if len(self._recent) >= KEPT:
            del self._recent[next(iter(self._recent))]
        self._recent[test] = chosen
        return chosen


def _first_after(times: Values, moment: float) -> float:
    return float(times.compress(times > moment).min(initial=math.inf))


def _passing(table: "Table", test: Query, shown: Mask) -> Values:
    """A mask, or the rows if the test begins with terms that few have, as a user's scope is."""
    first = test
    while isinstance(first, query.And) and first.parts:
        first = first.parts[0]
    pieces = _holders(table, first) if isinstance(first, query.Terms) else None
    if pieces is None or sum(map(len, pieces)) > _FEW_SHARE * len(table):

        def whole(leaf: query.Leaf) -> Mask:
            return _marked(len(table), pieces) if pieces and leaf is first else _leaf(table, leaf)

        mask = query.evaluate(test, len(table), whole)
        mask &= shown
        return mask
    rows = np.sort(np.concatenate([_NO_ROWS, *pieces], dtype=np.intp))
    rows = rows.compress(starts(rows) & shown.take(rows))

    def among(leaf: query.Leaf) -> Mask:
        return np.ones(len(rows), bool) if leaf is first else _leaf(table, leaf).take(rows)

    return rows.compress(query.evaluate(test, len(rows), among))


def _holders(table: "Table", test: query.Terms) -> list[Rows]:
    return [rows for _, rows, _ in table.terms.find(hashes(test.terms))]


def _marked(among: int, pieces: list[Rows]) -> Mask:
    mask = np.zeros(among, bool)
    if pieces:
        mask[np.concatenate(pieces, dtype=np.intp)] = True
    return mask


def _leaf(table: "Table", test: query.Leaf) -> Mask:
    if isinstance(test, query.Terms):
        return _marked(len(table), _holders(table, test))
    if isinstance(test, query.Keys):
        return _marked(len(table), [table.rows(np.array(test.keys, np.int64))])
    assert isinstance(test, query.Range)
    if test.field in SCALARS:
        return _within(table[test.field], test)
    mask = np.zeros(len(table), bool)
    for _, rows, values in table.numbers.find(hashes((test.field,))):
        inside = _within(values, test)
        if len(rows) > _LONG_PIECE and _unbroken(rows):
            mask[rows.item(0) : rows.item(-1) + 1] = inside
        else:
            mask[rows.compress(inside).astype(np.intp)] = True
    return mask


def _within(values: Values, test: query.Range) -> Mask:
    if test.low == -math.inf:
        return values <= test.high
    inside = values >= test.low
    return inside if test.high == math.inf else inside & (values <= test.high)


def _unbroken(rows: Rows) -> bool:
    """Whether each row from the first to the last comes once. They never fall."""
    return rows.item(-1) - rows.item(0) == len(rows) - 1 and not (rows[1:] == rows[:-1]).any()
