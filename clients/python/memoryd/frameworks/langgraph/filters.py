"""LangGraph's filters as the server's."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.store.base import SearchOp

from memoryd import Filter, all_of, any_of, in_scope
from memoryd.errors import invalid
from memoryd.frameworks.binding import scope_of
from memoryd.frameworks.values import Order, Path, compares, equals

_ORDERS: dict[str, Order] = {"$lt": "lt", "$lte": "lte", "$gt": "gt", "$gte": "gte"}


def selection(op: SearchOp) -> Filter:
    parts = [in_scope(scope_of(op.namespace_prefix))]
    for key, wanted in (op.filter or {}).items():
        # LangGraph's stores disagree on whether a dot makes a path, so either reading matches.
        paths: list[Path] = [(key,), tuple(key.split("."))] if "." in key else [(key,)]
        parts += _tests(paths, wanted)
    return all_of(*parts)


def _tests(paths: list[Path], wanted: Any) -> Iterator[Filter]:
    if not (isinstance(wanted, Mapping) and wanted):
        wanted = {"$eq": wanted}
    for name, operand in wanted.items():
        if name in ("$eq", "$ne"):
            # None equals a missing value, and the other reading of a key is usually missing.
            combine = all_of if operand is None else any_of
            same = combine(*(equals(path, operand) for path in paths))
            yield same if name == "$eq" else ~same
        elif name in _ORDERS:
            yield any_of(*(compares(path, _ORDERS[name], operand) for path in paths))
        elif name.startswith("$"):
            raise invalid(f"{name!r:.60}", f"is none of $eq, $ne, {', '.join(_ORDERS)}")
        else:
            yield from _tests([(*path, name) for path in paths], operand)
