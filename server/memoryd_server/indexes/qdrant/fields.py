"""Terms and numbers as payload, and a query as a filter on that payload.

Qdrant keeps payloads as JSON, and reads some floats back with another last digit. So a float is
kept as its rank among all floats, in two halves that each survive Qdrant's ranges.
"""

import struct
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from memoryd.v1.memory_pb2 import Memory
from memoryd_server.analysis import postings, query, terms
from memoryd_server.analysis.query import Query
from memoryd_server.indexes.qdrant.backend import (
    Between,
    Condition,
    Filter,
    HasId,
    IndexKind,
    Match,
    Nested,
    Payload,
)

_TERMS = "terms"
# Metadata has any number of fields, and they cannot have an index each. They share an array.
_NUMBERS = "numbers"
_OWN_KEYS = {
    "importance": "importance",
    **{terms.as_time(field): field for field in terms.TIME_FIELDS},
}
_HALF = 2**32
_NOTHING = HasId(())

INDEXES: dict[str, IndexKind] = {
    _TERMS: "lookup",
    f"{_NUMBERS}[].field": "lookup",
    **{
        f"{key}.{half}": "range"
        for key in (*_OWN_KEYS.values(), f"{_NUMBERS}[]")
        for half in ("high", "low")
    },
}


def payloads(memories: Sequence[Memory]) -> list[Payload]:
    flat = terms.Flat(memories)
    made: list[Payload] = [{_TERMS: [], _NUMBERS: []} for _ in memories]
    for digest, rows in zip(_digests(flat.terms), flat.terms.values(), strict=True):
        for row in set(rows):
            made[row][_TERMS].append(digest)
    for digest, (field, numbers) in zip(_digests(flat.numbers), flat.numbers.items(), strict=True):
        for row, number in zip(*numbers, strict=True):
            high, low = _rank(query.as_float(number))
            if key := _OWN_KEYS.get(field):
                made[row][key] = {"high": high, "low": low}
            else:
                made[row][_NUMBERS].append({"field": digest, "high": high, "low": low})
    return made


def passing(test: Query, id_of: Callable[[int], str], *also: Condition) -> Filter:
    """Levels are merged where they can be: protobuf refuses messages nested 100 deep."""
    must = list(also)
    must_not: list[Condition] = []
    should: list[Condition] = []

    def condition(part: Query) -> Condition:
        match part:
            case query.Terms(wanted):
                return Match(_TERMS, _digests(wanted)) if wanted else _NOTHING
            case query.Range():
                return _within(part)
            case query.Keys(keys):
                return HasId(list(map(id_of, keys)))
        assert not isinstance(part, query.Compare)
        return _NOTHING if part == query.NOTHING else passing(part, id_of)

    def require(part: Query) -> None:
        match part:
            case query.And(parts):
                for each in parts:
                    require(each)
            case query.Not(query.Or(parts)):
                must_not.extend(map(condition, parts))
            case query.Not(refused):
                must_not.append(condition(refused))
            case query.Or(parts) if parts and not should:
                should.extend(map(condition, parts))
            case _:
                must.append(condition(part))

    require(test)
    return Filter(must, should, must_not)


def _digests(texts: Iterable[str]) -> list[int]:
    digests: list[int] = postings.hashes(texts).view(np.int64).tolist()
    return digests


def _rank(number: float) -> tuple[int, int]:
    magnitude: int = struct.unpack("<q", struct.pack("<d", abs(number)))[0]
    return divmod(-magnitude if number < 0 else magnitude, _HALF)


def _within(test: query.Range) -> Condition:
    if test.low > test.high:
        return _NOTHING
    key = _OWN_KEYS.get(test.field)
    high, low = (f"{key}.high", f"{key}.low") if key else ("high", "low")
    (first, least), (last, most) = _rank(test.low), _rank(test.high)
    span = Between(high, first, last)
    beyond = []
    if least:
        beyond.append(Filter([Between(high, first, first), Between(low, high=least - 1)]))
    if test.high != np.inf:
        beyond.append(Filter([Between(high, last, last), Between(low, low=most + 1)]))
    if key:
        return Filter([span], must_not=beyond)
    return Nested(_NUMBERS, Filter([Match("field", _digests([test.field])), span], must_not=beyond))
