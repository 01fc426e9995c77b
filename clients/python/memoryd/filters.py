"""Filters, as expressions or dicts.

Whatever may be a mistake is refused, never skipped: a skipped part would select more.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, NoReturn

from google.protobuf.struct_pb2 import NULL_VALUE

from memoryd.arguments import build, listed
from memoryd.errors import invalid
from memoryd.times import TIME_FIELDS, encode_time
from memoryd.v1 import memory_pb2 as pb

Value = str | int | float | bool | datetime | date

_COMPARISONS = ("eq", "lt", "lte", "gt", "gte")


@dataclass(frozen=True, slots=True)
class Filter:
    """Selects memories. Made by `Field` and `in_scope`, and combined with `&`, `|` and `~`."""

    message: pb.Filter

    def __and__(self, other: "FilterLike") -> "Filter":
        return all_of(self, other)

    def __or__(self, other: "FilterLike") -> "Filter":
        return any_of(self, other)

    def __invert__(self) -> "Filter":
        return none_of(self)

    def __bool__(self) -> NoReturn:
        # `a and b` and `1 < field < 5` would each keep only their second half.
        raise TypeError("combine filters with &, | and ~, not and, or, not or chained comparisons")


FilterLike = Filter | Mapping[str, Any]


class Field:
    """A field to test, such as `Field("tags")` or `Field("metadata.user.id")`.

    `Field("metadata")[key]` takes any key literally, dots and all. A date with no time, such
    as "2026-04-30", stands for that whole day in UTC where a memory's own times are tested.
    """

    def __init__(self, path: str) -> None:
        self.path = path

    def __getitem__(self, key: str) -> "Field":
        return Field(f"{self.path}.`{key.replace('`', '``')}`")

    def __eq__(self, value: Value) -> Filter:  # type: ignore[override]
        return self._compare("eq", value)

    def __ne__(self, value: Value) -> Filter:  # type: ignore[override]
        return ~self._compare("eq", value)

    def __lt__(self, value: Value) -> Filter:
        return self._compare("lt", value)

    def __le__(self, value: Value) -> Filter:
        return self._compare("lte", value)

    def __gt__(self, value: Value) -> Filter:
        return self._compare("gt", value)

    def __ge__(self, value: Value) -> Filter:
        return self._compare("gte", value)

    def one_of(self, values: Iterable[Value]) -> Filter:
        """Equal to one of the values. With none, it matches nothing and cannot be negated."""
        values = listed(f"one_of on {self.path}", values)
        if any(map(self._day, values)):
            return any_of(*(self == value for value in values))
        return self._where(one_of=pb.ScalarList(values=list(map(self._scalar, values))))

    def all_of(self, values: Iterable[Value]) -> Filter:
        """A list that holds each of the values."""
        return all_of(*(self == value for value in listed(f"all_of on {self.path}", values)))

    def exists(self, present: bool = True) -> Filter:
        if not isinstance(present, bool):
            raise invalid(f"exists on {self.path}", "must be true or false")
        return self._where(exists=present)

    def is_null(self) -> Filter:
        """Holds JSON's null, which is not the same as being missing."""
        return self._where(eq=pb.Scalar(null_value=NULL_VALUE))

    def _compare(self, test: str, value: Value) -> Filter:
        if day := self._day(value):
            first, last = datetime.combine(day, time(), UTC), f"{day}T23:59:59.999999999Z"
            if test == "eq":
                return (self >= first) & (self <= last)
            value = first if test in ("lt", "gte") else last
        return self._where(**{test: self._scalar(value)})

    def _day(self, value: Value) -> date | None:
        if self.path in TIME_FIELDS and not isinstance(value, datetime):
            if isinstance(value, date):
                return value
            with suppress(ValueError):
                return date.fromisoformat(value.strip()) if isinstance(value, str) else None
        return None

    def _where(self, **test: Any) -> Filter:
        return Filter(pb.Filter(where=[build(pb.Condition, field=self.path, **test)]))

    def _scalar(self, value: Any) -> pb.Scalar:
        place = f"filter on {self.path}"
        if isinstance(value, datetime) or self.path in TIME_FIELDS:
            scalar = pb.Scalar()
            encode_time(place, value, scalar.time)
            return scalar
        if hasattr(value, "tolist"):
            value = value.tolist()
        for kind, name in ((bool, "flag"), (int, "integer"), (float, "number"), (str, "text")):
            if isinstance(value, kind):
                return build(pb.Scalar, **{name: value})
        if value is None:
            raise invalid(place, "has no value; for null or missing, use is_null or exists")
        raise invalid(place, f"needs one value, not {value!r:.60}; for many, use one_of or all_of")


def in_scope(*scopes: str) -> Filter:
    """In one of these subtrees. "/ops" covers "/ops/db" and not "/opsec"."""
    if not scopes or not all(isinstance(scope, str) and scope for scope in scopes):
        raise invalid("filter on scope", 'needs one or more paths, none of them empty; "/" is all')
    return Filter(build(pb.Filter, scopes=scopes))


def all_of(*filters: FilterLike) -> Filter:
    """Every one of the filters holds."""
    whole = pb.Filter()
    for part in _parts("all_of", filters):
        whole.where.extend(part.where)
        whole.none_of.extend(part.none_of)
        # A message has room for one list of scopes and one any_of. Merging two would widen them.
        choices = [list(part.any_of)] if part.any_of else []
        if not whole.scopes:
            whole.scopes.extend(part.scopes)
        elif part.scopes:
            choices.append([pb.Filter(scopes=part.scopes)])
        for choice in choices:
            if whole.any_of:
                whole.none_of.add(none_of=choice)
            else:
                whole.any_of.extend(choice)
    return Filter(whole)


def any_of(*filters: FilterLike) -> Filter:
    """At least one of the filters holds."""
    whole = pb.Filter()
    for part in _parts("any_of", filters):
        # Keeps a long chain of `|` flat, since the server limits depth.
        only_choices = not (part.scopes or part.where or part.none_of)
        whole.any_of.extend(part.any_of if only_choices else [part])
    return Filter(whole)


def none_of(*filters: FilterLike) -> Filter:
    """None of the filters holds."""
    parts = _parts("none_of", filters)
    if any(map(_has_empty_list, parts)):
        raise invalid("filter", "negates an empty one_of, which would select everything")
    return Filter(pb.Filter(none_of=parts))


def encode_filter(filter: FilterLike | None) -> pb.Filter | None:
    if filter is None or filter == {}:
        return None
    return _message(filter)


def _parts(combination: str, filters: tuple[FilterLike, ...]) -> list[pb.Filter]:
    if not filters:
        raise invalid("filter", f"has an empty {combination}")
    return [_message(each) for each in filters]


def _has_empty_list(message: pb.Filter) -> bool:
    return any(
        condition.HasField("one_of") and not condition.one_of.values for condition in message.where
    ) or any(map(_has_empty_list, message.any_of))


def _message(filter: FilterLike) -> pb.Filter:
    if isinstance(filter, Filter):
        return filter.message
    if not isinstance(filter, Mapping) or not filter:
        raise invalid("filter", f"must be an expression or a dict of tests, not {filter!r:.60}")
    return all_of(*(_entry(key, value) for key, value in filter.items())).message


def _entry(key: str, value: Any) -> Filter:
    combine = {"all_of": all_of, "any_of": any_of, "none_of": none_of}.get(key)
    if combine:
        return combine(*listed(key, value))
    if isinstance(value, Mapping):
        if not value:
            raise invalid(f"filter on {key}", "has no test")
        return all_of(*(_test(Field(key), test, operand) for test, operand in value.items()))
    if key in ("scope", "scopes"):
        return in_scope(*value) if isinstance(value, (list, tuple, set)) else in_scope(value)
    return Field(key)._compare("eq", value)


def _test(field: Field, test: str, operand: Any) -> Filter:
    if test in _COMPARISONS:
        return field._compare(test, operand)
    match test:
        case "ne":
            return ~field._compare("eq", operand)
        case "one_of":
            return field.one_of(operand)
        case "all_of":
            return field.all_of(operand)
        case "exists":
            return field.exists(operand)
        case "is_null" if operand is True:
            return field.is_null()
    raise invalid(
        f"filter on {field.path}",
        f"cannot test {test!r:.60}: use eq, ne, lt, lte, gt, gte, one_of, all_of, exists or "
        'is_null (true), and write a path as "metadata.key"',
    )
