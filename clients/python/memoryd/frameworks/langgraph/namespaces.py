"""Lists namespaces by walking the server's scopes, no further than the page needs."""

from collections.abc import Iterator, Sequence
from itertools import islice

from langgraph.store.base import ListNamespacesOp, MatchCondition

from memoryd import Client, Field
from memoryd.arguments import chosen
from memoryd.frameworks.binding import labels_of, scope_of

Namespace = tuple[str, ...]


def list_namespaces(client: Client, op: ListNamespacesOp) -> list[Namespace]:
    conditions = op.match_conditions or ()
    prefixes = [each.path for each in conditions if each.match_type == "prefix"]

    def walk(namespace: Namespace, depth: int | None, occupied: bool) -> Iterator[Namespace]:
        """In sorted order. `occupied` says that the subtree is known to hold an item."""
        place, scope = len(namespace), scope_of(namespace)
        if place == depth:
            yield from (namespace for _ in islice(walk(namespace, None, occupied), 1))
            return
        named = [path[place] for path in prefixes if len(path) > place and path[place] != "*"]
        if named:
            yield from walk((*namespace, named[0]), depth, False)
            return
        children = sorted(labels_of(child) for child, _ in client.scopes(scope))
        if all(_matches(each, namespace) for each in conditions) and (
            (occupied and not children) or client.count(Field("scope") == scope)
        ):
            yield namespace
        for child in children:
            yield from walk(child, depth, True)

    return list(islice(walk((), op.max_depth, False), op.offset, op.offset + op.limit))


def _matches(condition: MatchCondition, namespace: Sequence[str]) -> bool:
    spare = len(namespace) - len(condition.path)
    start = chosen("match_type", condition.match_type, {"prefix": 0, "suffix": spare})
    pairs = zip(condition.path, namespace[start:], strict=False)
    return spare >= 0 and all(wanted in ("*", label) for wanted, label in pairs)
