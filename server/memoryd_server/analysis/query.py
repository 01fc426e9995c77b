"""The filter language that an index has to translate: and, or, not, terms, ranges and keys."""

import math
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Terms(Struct, frozen=True):
    """The memory has one of these terms."""

    terms: tuple[str, ...]


class Range(Struct, frozen=True):
    """The memory has a number in this field from `low` to `high`, both included."""

    field: str
    low: float = -math.inf
    high: float = math.inf


class Elapsed(Range, frozen=True):
    """A Range that ends at the time of the call. Only a cache has to tell it from any other."""


class Keys(Struct, frozen=True):
    """The memory has one of these keys."""

    keys: tuple[int, ...]


class Compare(Struct, frozen=True):
    """An exact order test. An index never sees one: `approximate` turns it into a Range."""

    field: str
    # "lt", "le", "eq", "ge" or "gt", as in the operator module.
    test: str
    value: int | float | str


class And(Struct, frozen=True):
    parts: tuple["Query", ...]


class Or(Struct, frozen=True):
    parts: tuple["Query", ...]


class Not(Struct, frozen=True):
    part: "Query"


Leaf = Terms | Range | Keys | Compare
Query = Leaf | And | Or | Not

EVERYTHING = And(())
NOTHING = Or(())


def all_of(*parts: Query) -> Query:
    kept = tuple(part for part in parts if part != EVERYTHING)
    if NOTHING in kept:
        return NOTHING
    return kept[0] if len(kept) == 1 else And(kept)


def any_of(*parts: Query) -> Query:
    kept = tuple(part for part in parts if part != NOTHING)
    if EVERYTHING in kept:
        return EVERYTHING
    return kept[0] if len(kept) == 1 else Or(kept)


def negate(part: Query) -> Query:
    return NOTHING if part == EVERYTHING else EVERYTHING if part == NOTHING else Not(part)


def evaluate(query: Query, size: int, leaf: Callable[[Leaf], Mask]) -> Mask:
    """Which of `size` rows pass, given which pass each leaf."""
    if isinstance(query, Not):
        return ~evaluate(query.part, size, leaf)
    if not isinstance(query, And | Or):
        return leaf(query)
    if not query.parts:
        return np.full(size, isinstance(query, And))
    combine = np.logical_and if isinstance(query, And) else np.logical_or
    return reduce(combine, (evaluate(part, size, leaf) for part in query.parts))


def timeless(query: Query) -> tuple[Any, ...]:
    """A cache key for a query, without the present time."""
    name = type(query).__name__
    match query:
        case And(parts) | Or(parts):
            return name, *map(timeless, parts)
        case Not(part):
            return name, timeless(part)
        case Elapsed():
            return name, query.field
    return name, *astuple(query)


def as_float(number: int | float) -> float:
    """Rounds in a way that keeps the order, though it may make unequal numbers equal."""
    return float(max(-sys.float_info.max, min(number, sys.float_info.max)))


def approximate(query: Query, *, wide: bool) -> Query:
    """A query in floats that selects all that this one does (wide), or nothing else (not wide)."""
    match query:
        case And(parts):
            return all_of(*(approximate(part, wide=wide) for part in parts))
        case Or(parts):
            return any_of(*(approximate(part, wide=wide) for part in parts))
        case Not(part):
            return negate(approximate(part, wide=not wide))
        case Compare(value=str()):
            # An index holds no order of text.
            return EVERYTHING if wide else NOTHING
        case Compare(field, test, int() | float() as value):
            return _float_range(field, test, value, wide)
    return query


def _float_range(field: str, test: str, value: int | float, wide: bool) -> Query:
    edge = as_float(value)
    # Below 2^53 no other number rounds to the edge, so the test itself says whether it is in.
    closed = test in ("le", "eq", "ge") if abs(value) < 2**53 else wide
    if test == "eq":
        return Range(field, edge, edge) if closed else NOTHING
    if test in ("gt", "ge"):
        return Range(field, low=edge if closed else math.nextafter(edge, math.inf))
    return Range(field, high=edge if closed else math.nextafter(edge, -math.inf))
