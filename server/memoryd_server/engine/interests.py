"""Finds the watches that a change may concern, without trying each one's filter."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from memoryd_server.analysis.filters import Selector
from memoryd_server.analysis.query import And, Or, Query, Terms
from memoryd_server.model import scopes

K = TypeVar("K")
W = TypeVar("W", bound=Hashable)

# A term that every memory has.
ANY = ""
_AFTER_FIELD = re.compile(r"[.=]")


class Interests(Generic[W]):
    """Each watch is filed under its subtrees, and under terms of which a match must have one."""

    def __init__(self) -> None:
        self._by_term: dict[str, set[W]] = {}
        self._by_subtree: dict[int, set[W]] = {}
        self._filed: dict[W, tuple[set[str], set[int]]] = {}
        # How many of the terms are of each of a memory's fields.
        self._fields: Counter[str] = Counter()

    def add(self, watch: W, selector: Selector) -> None:
        def shared(clause: set[str]) -> int:
            return sum(len(self._by_term.get(term, ())) for term in clause)

        wanted = min(_clauses(selector.exact), key=shared, default={ANY})
        subtrees = set(map(scopes.digest, selector.subtrees.roots))
        self._filed[watch] = wanted, subtrees
        self._fields += _fields_of(wanted)
        for term in wanted:
            self._by_term.setdefault(term, set()).add(watch)
        for subtree in subtrees:
            self._by_subtree.setdefault(subtree, set()).add(watch)

    def remove(self, watch: W) -> None:
        wanted, subtrees = self._filed.pop(watch)
        self._fields -= _fields_of(wanted)
        _unfile(self._by_term, wanted, watch)
        _unfile(self._by_subtree, subtrees, watch)

    def fields(self) -> list[str]:
        """Those that tell one watch's memories from another's."""
        return list(self._fields)

    def concerned(self, found: Iterable[str], subtrees: Iterable[int]) -> set[W]:
        """Those that memories with these terms may pass, and those with one of these subtrees."""
        return set().union(
            *(self._by_term.get(term, ()) for term in found),
            *(self._by_subtree.get(subtree, ()) for subtree in subtrees),
        )


def _clauses(query: Query) -> list[set[str]]:
    """A memory that passes has a term of each."""
    match query:
        case Terms(names):
            return [set(names)]
        case And(parts):
            return [clause for part in parts for clause in _clauses(part)]
        case Or(parts) if all(each := list(map(_clauses, parts))):
            return [{term for clauses in each for term in clauses[0]}]
    return []


def _fields_of(names: set[str]) -> Counter[str]:
    return Counter(_AFTER_FIELD.split(name, 1)[0] for name in names if name != ANY)


def _unfile(filed: dict[K, set[W]], names: Iterable[K], watch: W) -> None:
    for name in names:
        filed[name].remove(watch)
        if not filed[name]:
            del filed[name]
