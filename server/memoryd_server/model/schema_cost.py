"""Bounds the work of a JSON Schema before it runs, since nothing can stop its validator.

References let a short schema apply millions of subschemas to one value, or never end. A schema's
weight is about the most simple tests that it can spend on each byte of metadata.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from memoryd_server import limits
from memoryd_server.errors import Failure, check_count, invalid, over_limit, quoted

FIELD = "policy.metadata_schema_json"

# Keywords whose subschemas apply to the same value, and to the values just inside it.
_BESIDE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_BESIDE_BY_NAME = ("dependentSchemas", "dependencies")
_INSIDE = ("contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties")
# Of each group, only one subschema applies to any member or element.
_ELEMENTS = ("items", "prefixItems", "additionalItems")
_LONGEST_CHAIN = 64
# To learn what has been evaluated, the validator goes through the others again.
_UNEVALUATED_FACTOR = 3
_DEAR_KEYWORDS = {"multipleOf": 200, "format": 20, "uniqueItems": 20}
_LISTS = ("enum", "required", "properties", "dependentRequired", *_BESIDE_BY_NAME)
_ENTRIES_A_TEST = 4
_PATTERN_SIZES = [limits.KIB << shift for shift in range(2, 13, 2)]
_PATTERN_BYTES_A_TEST = 100


def weigh(schema: dict[str, Any]) -> int:
    weigher = _Weigher(schema)
    weights = (weigher.tests(schema, depth, 0) for depth in range(limits.METADATA_DEPTH + 1))
    return max(takewhile(bool, weights))


def pattern_options(size: int = _PATTERN_SIZES[-1]) -> jsonschema_rs.RegexOptions:
    """With these, a pattern's time grows as its compiled size times the text's."""
    return jsonschema_rs.RegexOptions(size_limit=size, dfa_size_limit=size)


def _compiled_size(pattern: str) -> int:
    """The library tells only whether a pattern fits."""
    for size in _PATTERN_SIZES[:-1]:
        with suppress(ValueError):
            jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=pattern_options(size))
            return size
    return _PATTERN_SIZES[-1]


def _patterns(schema: dict[str, Any]) -> Iterator[str]:
    if isinstance(pattern := schema.get("pattern"), str):
        yield pattern
    if isinstance(named := schema.get("patternProperties"), dict):
        yield from named


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


def _parts(schema: dict[str, Any], *keywords: str) -> Iterator[Any]:
    for keyword in keywords:
        if keyword in schema:
            yield from value if isinstance(value := schema[keyword], list) else [value]


def _named(schema: dict[str, Any], *keywords: str) -> Iterator[Any]:
    for keyword in keywords:
        if isinstance(value := schema.get(keyword), dict):
            yield from value.values()


def _unfollowed(what: str) -> Failure:
    return invalid(FIELD, f'cannot use {what}. Refer to its parts as in "#/$defs/NAME".')


class _Weigher:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._known: dict[tuple[int, int], int] = {}
        self._sizes: dict[str, int] = {}
        total = 0
        for pattern in (pattern for part in _objects(root) for pattern in _patterns(part)):
            if pattern not in self._sizes:
                self._sizes[pattern] = _compiled_size(pattern)
            total += self._sizes[pattern]
            check_count(f"{FIELD}'s compiled patterns", total, limits.SCHEMA_PATTERN_BYTES, "bytes")

    def tests(self, schema: Any, depth: int, chain: int) -> int:
        """The most that it spends on any value `depth` levels down."""
        if not isinstance(schema, dict):
            return int(depth == 0)
        if chain > _LONGEST_CHAIN:
            raise over_limit(f"{FIELD}'s chain of references", _LONGEST_CHAIN, "steps")
        if (id(schema), depth) not in self._known:
            count = sum(self.tests(part, depth, chain + 1) for part in self._beside(schema))
            count += self._inside(schema, depth - 1, chain + 1) if depth else self._own(schema)
            if "unevaluatedProperties" in schema or "unevaluatedItems" in schema:
                count *= _UNEVALUATED_FACTOR
            check_count(FIELD, count, limits.SCHEMA_WEIGHT, "tests of one value")
            self._known[id(schema), depth] = count
        return self._known[id(schema), depth]

    def _own(self, schema: dict[str, Any]) -> int:
        entries = sum(len(v) for name in _LISTS if isinstance(v := schema.get(name), list | dict))
        return (
            1
            + entries // _ENTRIES_A_TEST
            + sum(weight for name, weight in _DEAR_KEYWORDS.items() if name in schema)
            + sum(map(self._sizes.__getitem__, _patterns(schema))) // _PATTERN_BYTES_A_TEST
        )

    def _inside(self, schema: dict[str, Any], depth: int, chain: int) -> int:
        def each(parts: Iterator[Any]) -> list[int]:
            return [0, *(self.tests(part, depth, chain) for part in parts)]

        members = each(_named(schema, "properties")) + each(_parts(schema, "additionalProperties"))
        member = max(members) + sum(each(_named(schema, "patternProperties")))
        element = max(each(_parts(schema, *_ELEMENTS)))
        return max(member, element) + sum(each(_parts(schema, *_INSIDE, "contentSchema")))

    def _beside(self, schema: dict[str, Any]) -> Iterator[Any]:
        for keyword in ("$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                raise _unfollowed(keyword)
        self._check_base(schema)
        yield from _parts(schema, *_BESIDE)
        yield from _named(schema, *_BESIDE_BY_NAME)
        if isinstance(reference := schema.get("$ref"), str):
            yield self._follow(reference)

    def _check_base(self, part: Any) -> None:
        """An inner id would change what the references beneath it mean."""
        if isinstance(part, dict) and part is not self._root:
            for keyword in ("$id", "id"):
                if isinstance(name := part.get(keyword), str) and not name.startswith("#"):
                    raise _unfollowed(f"an inner {keyword}")

    def _follow(self, reference: str) -> Any:
        start, *steps = unquote(reference).split("/")
        if start != "#" or not reference.startswith("#"):
            raise _unfollowed(f"the reference {quoted(reference)}")
        part: Any = self._root
        try:
            for step in steps:
                name = step.replace("~1", "/").replace("~0", "~")
                part = part[int(name) if isinstance(part, list) else name]
                self._check_base(part)
        except (LookupError, TypeError, ValueError):
            raise invalid(FIELD, f"refers to {quoted(reference)}, which it lacks") from None
        return part
