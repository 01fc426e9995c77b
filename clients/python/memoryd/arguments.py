"""Checks a call's arguments on their way into a request, and names the one at fault."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from memoryd.errors import invalid

_M = TypeVar("_M")


def build(message_type: Callable[..., _M], **fields: Any) -> _M:
    """A message with these fields. Protobuf's own errors do not say which field is at fault."""
    try:
        return message_type(**fields)
    except (TypeError, ValueError):
        for name, value in fields.items():
            try:
                message_type(**{name: value})
            except UnicodeError:
                raise invalid(name, "is not valid Unicode") from None
            except (TypeError, ValueError):
                raise invalid(name, f"cannot be {value!r:.60}") from None
        raise


def listed(field: str, values: Any) -> list[Any]:
    """The values as a list. Text and dicts iterate too, but never as their sender meant."""
    if not isinstance(values, (str, bytes, dict)) and hasattr(values, "__iter__"):
        return list(values)
    raise invalid(field, f"must be a list, not {values!r:.60}")


def one_or_many(field: str, values: Any) -> list[Any]:
    return [values] if isinstance(values, str) else listed(field, values)


def at_least_one(field: str, count: int) -> int:
    """The wire cannot tell 0 from unset, which means a default."""
    if not isinstance(count, int) or count < 1:
        raise invalid(field, "must be a whole number, at least 1")
    return count


def chosen(field: str, name: str, choices: Mapping[str, _M]) -> _M:
    if not (isinstance(name, str) and name in choices):
        *others, last = choices
        raise invalid(field, f"must be {', '.join(others)} or {last}, not {name!r:.60}")
    return choices[name]


def required(field: str, value: str) -> str:
    """On the wire an empty value means the default, which an unset variable should not reach."""
    if not value:
        raise invalid(field, "must not be empty")
    return value


def as_record(field: str, kind: type[_M], value: Any) -> _M:
    """An instance of a dataclass, from one or from a dict of its fields."""
    try:
        return value if isinstance(value, kind) else kind(**value)
    except TypeError:
        cause = f"must be a {kind.__name__} or a dict of its fields, not {value!r:.60}"
        raise invalid(field, cause) from None


def check_keywords(given: Mapping[str, object], typed_dict: type) -> None:
    """Python does not hold `**keywords` to their TypedDict."""
    if unknown := given.keys() - typed_dict.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}")


def new_request_id() -> str:
    return uuid.uuid4().hex
