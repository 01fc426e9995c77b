"""Checks a request's Filter and turns it into a query."""

import math
import operator
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from memoryd.v1.memory_pb2 import Condition, Filter, Scalar
from memoryd_server import limits
from memoryd_server.analysis import query, terms
from memoryd_server.analysis.query import EVERYTHING, NOTHING, Compare, Query, Terms
from memoryd_server.errors import invalid, over_limit, quoted
from memoryd_server.model import scopes, times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.model.records import Record
from memoryd_server.model.scopes import Subtrees

_KEY = re.compile(r"\.(?:`((?:[^`]|``)*+)`|([^.`]+))")
_ORDER_TESTS = {"lt": "lt", "lte": "le", "gt": "gt", "gte": "ge"}
_NOT_HIDDEN = query.Not(Terms(("forgotten", "superseded_by")))
_SCALAR_KINDS = {
    **dict.fromkeys(terms.FLAG_FIELDS, ("flag",)),
    **dict.fromkeys(terms.TEXT_FIELDS, ("text",)),
    **dict.fromkeys(terms.NUMBER_FIELDS, ("number", "integer")),
    **dict.fromkeys(terms.TIME_FIELDS, ("time",)),
}


def _unexpired(now: int) -> Query:
    # Floats blur the instant by under a microsecond. Later passes, so that none is missed.
    edge = math.nextafter(float(now), 0)
    return query.Not(query.Elapsed(terms.as_time("expire_time"), high=edge))


def searchable(now: int) -> Query:
    return query.And((_unexpired(now), _NOT_HIDDEN))


class Selector:
    """A filter at one time: it selects the caller's memories that pass it and have not expired."""

    def __init__(self, caller: Caller, message: Filter, now: int, for_search: bool = False) -> None:
        """`for_search` leaves out forgotten and superseded memories too."""
        self.caller, self.now = caller, now
        self._fields: set[str] = set()
        self._conditions = self._values = 0
        self.asked: Query = EVERYTHING
        # Those that are both asked for and within reach.
        self.subtrees = caller.reach
        if message.ByteSize():
            refuse_unknown_fields("filter", message)
            self.asked = self._filter("filter", message, 1)
            self.subtrees = caller.reach.within(_subtrees("filter", message.scopes))
        self.exact = query.all_of(self.asked, self._inside(caller.reach))
        self._shown = searchable(now) if for_search else _unexpired(now)
        self._for_search = for_search
        # For an index: all that the filter selects and perhaps more, and nothing that it does not.
        self.wide = self.narrow = self._shown
        if self.exact != EVERYTHING:
            self.wide = query.all_of(query.approximate(self.exact, wide=True), self._shown)
            self.narrow = query.all_of(query.approximate(self.exact, wide=False), self._shown)

    @property
    def corpus(self) -> Query:
        """The memories that give the keyword statistics."""
        return query.all_of(self._inside(self.subtrees), self._shown)

    def passing(self, records: Sequence[Record]) -> list[Record]:
        """The exact answer, for memories from the store."""
        now, hiding = self.now, self._for_search
        records = [
            record
            for record in records
            if not (times.expired(record.memory, now) or (hiding and usage.hidden(record.memory)))
        ]
        if self.exact == EVERYTHING or not records:
            return records
        flat = terms.Flat([record.memory for record in records], self._fields)

        def leaf(test: query.Leaf) -> query.Mask:
            mask = np.zeros(len(records), bool)
            mask[_rows(flat, test)] = True
            return mask

        mask = query.evaluate(self.exact, len(records), leaf)
        return [record for record, passes in zip(records, mask.tolist(), strict=True) if passes]

    def _filter(self, place: str, message: Filter, depth: int) -> Query:
        if depth > limits.FILTER_DEPTH:
            raise over_limit("filter", limits.FILTER_DEPTH, "levels")
        if not (message.scopes or message.where or message.any_of or message.none_of):
            raise invalid(place, "is empty: give it a scope or a condition")
        self._count(conditions=1 + len(message.where), values=len(message.scopes))

        def nested(name: str, parts: Sequence[Filter]) -> Query:
            return query.any_of(
                *(self._filter(f"{place}.{name}[{i}]", p, depth + 1) for i, p in enumerate(parts))
            )

        return query.all_of(
            self._inside(_subtrees(place, message.scopes)),
            *(self._condition(f"{place}.where[{i}]", c) for i, c in enumerate(message.where)),
            nested("any_of", message.any_of) if message.any_of else EVERYTHING,
            query.negate(nested("none_of", message.none_of)),
        )

    def _inside(self, subtrees: Subtrees) -> Query:
        if subtrees.whole:
            return EVERYTHING
        self._fields.add("scope")
        return Terms(tuple(map(terms.within, subtrees.roots))) if subtrees.roots else NOTHING

    def _condition(self, place: str, condition: Condition) -> Query:
        field = _field(f"{place}.field", condition.field)
        self._fields.add(field)
        test = condition.WhichOneof("test")
        if test is None:
            raise invalid(place, "has no test: set eq, lt, lte, gt, gte, one_of or exists")
        there = EVERYTHING if field in terms.ALWAYS_THERE else Terms((field,))
        if test == "exists":
            return there if condition.exists else query.negate(there)
        place = f"{place}.{test}"
        if test in _ORDER_TESTS:
            compare = _compare(place, field, _ORDER_TESTS[test], getattr(condition, test))
            return _text_order(there, compare) if isinstance(compare.value, str) else compare
        values = condition.one_of.values if test == "one_of" else [condition.eq]
        if field in terms.FLAG_FIELDS:
            flags = {_scalar(place, field, value)[1] for value in values}
            return query.any_of(*(there if flag else query.negate(there) for flag in flags))
        if field in terms.NUMBER_FIELDS or field in terms.TIME_FIELDS:
            self._count(conditions=len(values) - 1)
            return query.any_of(*(_compare(place, field, "eq", value) for value in values))
        self._count(values=len(values))
        distinct = dict.fromkeys(_term(place, field, value) for value in values)
        return Terms(tuple(distinct)) if values else NOTHING

    def _count(self, conditions: int = 0, values: int = 0) -> None:
        self._conditions += conditions
        self._values += values
        if self._conditions > limits.FILTER_CONDITIONS:
            raise over_limit("filter", limits.FILTER_CONDITIONS, "conditions")
        if self._values > limits.FILTER_VALUES:
            raise over_limit("filter", limits.FILTER_VALUES, "values")


def _subtrees(place: str, given: Sequence[str]) -> Subtrees:
    if "" in given:
        raise invalid(f"{place}.scopes", 'holds an empty scope. Use "/" for all scopes.')
    paths = [scopes.normalise(f"{place}.scopes", scope) for scope in given]
    return Subtrees(paths) if paths else scopes.EVERYWHERE


def _field(place: str, given: str) -> str:
    """The field's name as `terms` spells it."""
    if given in terms.FIELDS:
        return given
    if not given.startswith(f"{terms.METADATA}."):
        known = ", ".join(terms.FIELDS)
        raise invalid(place, f"{quoted(given)} is unknown. Use one of {known}.KEY")
    if len(given) > limits.QUERY_BYTES:
        raise over_limit(place, limits.QUERY_BYTES, "characters")
    field, position = terms.METADATA, len(terms.METADATA)
    while position < len(given):
        match = _KEY.match(given, position)
        if not match:
            raise invalid(place, f"{quoted(given)} has an empty key or a stray backtick")
        field = terms.child(field, match[2] or match[1].replace("``", "`"))
        position = match.end()
    return field


def _scalar(place: str, field: str, scalar: Scalar) -> tuple[str, terms.Value]:
    kind = scalar.WhichOneof("kind")
    if kind is None:
        raise invalid(place, "has no value: set text, integer, number, flag, time or null_value")
    if kind not in _SCALAR_KINDS.get(field, (kind,)):
        raise invalid(place, f"must be {_SCALAR_KINDS[field][0]} for {field}, not {kind}")
    if kind == "time":
        times.check(place, scalar.time)
        return kind, times.nanos(scalar.time)
    if kind == "number" and not math.isfinite(scalar.number):
        raise invalid(place, "must not be NaN or infinity")
    return kind, None if kind == "null_value" else getattr(scalar, kind)


def _term(place: str, field: str, scalar: Scalar) -> str:
    kind, value = _scalar(place, field, scalar)
    if kind == "time":
        return terms.equal_time(field, times.nanos(scalar.time))
    if field == "scope" and value:
        value = scopes.normalise(place, scalar.text)
    return terms.equal(field, value)


def _compare(place: str, field: str, test: str, scalar: Scalar) -> Compare:
    kind, value = _scalar(place, field, scalar)
    if value is None or isinstance(value, bool):
        raise invalid(place, "needs a number, a time or text")
    return Compare(terms.as_time(field) if kind == "time" else field, test, value)


def _text_order(there: Query, compare: Compare) -> Query:
    """Only the store can order text. It is spared what has none, or another day's date."""
    if not compare.field.startswith(terms.METADATA):
        return query.all_of(there, compare)
    dates, day = range(10**8), str(compare.value)[: len(terms.date_text(0))]
    field = terms.as_date(compare.field)
    earlier = Compare(field, "lt", bisect_left(dates, day, key=terms.date_text))
    later = Compare(field, "ge", bisect_right(dates, day, key=terms.date_text))
    passes, fails = (later, earlier) if compare.test in ("gt", "ge") else (earlier, later)
    return query.any_of(passes, query.all_of(there, query.negate(fails), compare))


def _rows(flat: terms.Flat, test: query.Leaf) -> list[int]:
    if isinstance(test, Terms):
        return [row for term in test.terms for row in flat.terms.get(term, ())]
    assert isinstance(test, Compare)
    holds = getattr(operator, test.test)
    if isinstance(test.value, str):
        start, edge = terms.equal(test.field, ""), terms.equal(test.field, test.value)
        return [
            row
            for term, rows in flat.terms.items()
            if term.startswith(start) and holds(term, edge)
            for row in rows
        ]
    rows, values = flat.numbers.get(test.field, ((), ()))
    return [row for row, value in zip(rows, values, strict=True) if holds(value, test.value)]
