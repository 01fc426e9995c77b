"""Edges."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from peewee import SQL, Tuple

from memoryd_server.model.edges import Link
from memoryd_server.stores import weights
from memoryd_server.stores.annexes.base import ZERO, Annex, insert_into
from memoryd_server.stores.cursors import total
from memoryd_server.stores.schema import Edge

_EDGE_KEY = (Edge.source, Edge.target, Edge.relation)
_THERE = Edge.weight >= ZERO


def _add_new_edges(*values: Any) -> Any:
    return insert_into(Edge)(*values).on_conflict_ignore().returning(weights.OF_ROW[Edge])


def _put_edges(*values: Any) -> Any:
    return insert_into(Edge)(*values).on_conflict(conflict_target=_EDGE_KEY, preserve=[Edge.weight])


def _erase_edge(source: Any, target: Any, relation: Any) -> Any:
    named = (Edge.source == source) & (Edge.target == target) & (Edge.relation == relation)
    return Edge.update(weight=SQL("-1")).where(named, _THERE)


def _edges_between(source: Any, target: Any) -> Any:
    return Edge.select().where(Edge.source == source, Edge.target == target)


def _edges_leaving(*keys: Any) -> Any:
    return Edge.select().where(Edge.source.in_(keys), _THERE)


def _edges_entering(*keys: Any) -> Any:
    return Edge.select().where(Edge.target.in_(keys), _THERE)


def _all_edges(end: Any, source: Any, target: Any, relation: Any, limit: Any) -> Any:
    later = Edge.select().where(Tuple(*_EDGE_KEY) > Tuple(source, target, relation))
    return later.where(Edge.source < end, _THERE).order_by(*_EDGE_KEY).limit(limit)


class Links(Annex):
    def add(self, links: Sequence[Link]) -> None:
        rows = [
            (*self._key(link), link.from_id.encode(), link.to_id.encode(), link.weight)
            for link in links
        ]
        added = list(chain.from_iterable(self._sql.inserting(_add_new_edges, rows)))
        self._sql.grow(total(added))
        if len(added) < len(rows):
            self._sql.insert(_put_edges, rows)

    def remove(self, link: Link) -> bool:
        return bool(self._sql.run(_erase_edge, *self._key(link)).rowcount)

    def _key(self, link: Link) -> tuple[int, int, bytes]:
        return link.from_key + self._shift, link.to_key + self._shift, link.relation.encode()

    def ever_between(self, from_key: int, to_key: int) -> list[Link]:
        rows = self._sql.run(_edges_between, *self._filed((from_key, to_key))).fetchall()
        return list(map(self._link, rows))

    def leaving(self, keys: Sequence[int]) -> Iterator[Link]:
        return map(self._link, self._sql.rows_among(_edges_leaving, self._filed(keys)))

    def entering(self, keys: Sequence[int]) -> Iterator[Link]:
        return map(self._link, self._sql.rows_among(_edges_entering, self._filed(keys)))

    def all(self) -> Iterator[Link]:
        start = (self._keys.start, 0, b"")
        return map(self._link, self._sql.pages(_all_edges, [self._keys.stop], start, slice(3)))

    def _link(self, row: Sequence[Any]) -> Link:
        source, target, relation, from_id, to_id, weight = row
        names = from_id.decode(), relation.decode(), to_id.decode()
        return Link(source - self._shift, target - self._shift, *names, weight)
