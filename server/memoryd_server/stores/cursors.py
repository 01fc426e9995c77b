"""Runs one tenant's statements in an open transaction: in pages, in lists and in bulk."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from memoryd_server import pacing
from memoryd_server.stores import statements as sql
from memoryd_server.stores.schema import Tenant

_MOST_ROWS = 512
_FIRST_PAGE = 32


class Cursors:
    def __init__(self, compiler: sql.Compiler, tenant: str) -> None:
        self._compiler = compiler
        self._tenant = tenant.encode()
        self.grown = 0
        self.left_out: set[int] = set()
        # The tenant's, once this transaction has changed it.
        self._size: int | None = None
        self._unfinished: set[Any] = set()

    @property
    def _digest(self) -> bytes:
        return Tenant.digest_of(self._tenant)

    def grow(self, weight: int) -> None:
        self.grown += weight
        self.charge(weight)

    def charge(self, weight: int) -> None:
        """Counts towards the quota, but not as growth: an erasure leaves a log entry too."""
        if weight:
            _, self._size = self.one(sql.add_to_tenant, self._digest, 0, weight)

    def shrink(self, deletion: sql.Statement, *arguments: Any) -> int:
        """Runs a `weights.deletion`, and says how many rows it erased."""
        rows = self.run(deletion, *arguments).fetchall()
        self.grow(-total(rows))
        return len(rows)

    def finish(self) -> None:
        """A cursor left half read would hold on to its snapshot."""
        while self._unfinished:
            self._unfinished.pop().close()

    def run(self, statement: sql.Statement, *arguments: Any) -> Any:
        return self._compiler.run(statement, arguments)

    def one(self, statement: sql.Statement, *arguments: Any) -> Any:
        rows = self.run(statement, *arguments).fetchall()
        return rows[0] if rows else None

    def rows(self, cursor: Any) -> Iterator[Any]:
        self._unfinished.add(cursor)
        try:
            # `yield from cursor` would close it again after `finish`, on another's connection.
            yield from chain(cursor)
        finally:
            if cursor in self._unfinished:
                self._unfinished.remove(cursor)
                cursor.close()

    def pages(
        self, statement: sql.Statement, fixed: Sequence[Any], after: Sequence[Any], where: slice
    ) -> Iterator[Any]:
        """All rows, a page at a time. `where` picks out of a row what the next page comes after."""
        size = _FIRST_PAGE
        while True:
            count = 0
            for row in self.rows(self.run(statement, *fixed, *after, size)):
                count, after = count + 1, row[where]
                yield row
            if count < size:
                return
            size = min(4 * size, _MOST_ROWS)

    def _among(self, statement: sql.Statement, fixed: Sequence[Any], values: Sequence[Any]) -> Any:
        """Runs a statement that ends in a list. Lists are padded, so that few lengths occur."""
        for start in range(0, len(values), _MOST_ROWS):
            some = values[start : start + _MOST_ROWS]
            padding = (1 << (len(some) - 1).bit_length()) - len(some)
            yield self.run(statement, *fixed, *some, *[some[0]] * padding)

    def run_among(self, statement: sql.Statement, values: Sequence[Any]) -> None:
        list(self._among(statement, (), values))

    def rows_among(
        self, statement: sql.Statement, values: Sequence[Any], fixed: Sequence[Any] = ()
    ) -> Iterator[Any]:
        return chain.from_iterable(map(self.rows, self._among(statement, fixed, values)))

    def insert(self, statement: sql.Statement, rows: Sequence[Sequence[Any]]) -> None:
        list(self.inserting(statement, rows))

    def inserting(self, statement: sql.Statement, rows: Sequence[Sequence[Any]]) -> Iterator[Any]:
        """Many rows a statement: the database then works while other threads run."""
        start = 0
        while start < len(rows):
            size = min(_MOST_ROWS, 1 << ((len(rows) - start).bit_length() - 1))
            values = list(chain.from_iterable(rows[start : start + size]))
            yield self._compiler.run(statement, values)
            start += size
            pacing.give_way()


def total(rows: Iterable[Sequence[Any]]) -> int:
    """Of rows with one number each. SQL's sum of nothing is null."""
    return sum(int(number or 0) for (number,) in rows)
