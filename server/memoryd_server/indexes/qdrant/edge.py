"""Qdrant Edge: Qdrant's engine in this process, with a shard for each collection."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import qdrant_edge as edge

from memoryd_server.errors import SetupError, Unavailable
from memoryd_server.indexes.qdrant import edge_values as values
from memoryd_server.indexes.qdrant.backend import (
    Filter,
    Hit,
    IndexKind,
    Missing,
    Payload,
    Point,
    Search,
)
from memoryd_server.indexes.qdrant.edge_shard import Shard
from memoryd_server.logs import log

# Edge holds the GIL through each call, so calls are kept short.
_POINTS_AT_ONCE = 64
_LARGEST_PAGE = 2048
_UPKEEP_SECONDS = 2


class Edge:
    def __init__(self, folder: Path, store_identity: str) -> None:
        self._folder = folder / store_identity
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            for other in set(folder.iterdir()) - {self._folder}:
                # The index of a store that this folder served before.
                shutil.rmtree(other, ignore_errors=True)
            kept = [path for path in self._folder.iterdir() if path.name.isdecimal()]
        except OSError as error:
            raise SetupError(f"cannot use the folder {folder}: {error.strerror}") from error
        self.shards = {int(path.name): shard for path in kept if (shard := Shard.load(path))}
        self._creating = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="edge", daemon=True)
        self._keeper.start()

    def sizes(self) -> list[int]:
        return list(self.shards)

    def prepare(self, size: int, indexes: Mapping[str, IndexKind]) -> int:
        with self._creating:
            if size not in self.shards:
                self.shards[size] = Shard.create(self._folder / str(size), values.config(size))
            with self.shards[size].reading() as shard:
                present = shard.info().payload_schema
            for key, kind in indexes.items():
                if key not in present:
                    operation = edge.UpdateOperation.create_field_index(key, values.index(kind))
                    self.shards[size].update(operation)
        return 1

    def upsert(self, size: int, points: Sequence[Point], replacing: Filter | None) -> None:
        condition = values.filter_of(replacing) if replacing else None
        mode = edge.UpdateMode.Upsert if replacing else edge.UpdateMode.InsertOnly
        for start in range(0, len(points), _POINTS_AT_ONCE):
            some = list(map(values.point, points[start : start + _POINTS_AT_ONCE]))
            operation = edge.UpdateOperation.upsert_points(some, condition, mode)
            self._shard(size).update(operation, len(some))

    def amend(self, size: int, where: Filter, payload: Payload) -> None:
        operation = edge.UpdateOperation.set_payload_by_filter(values.filter_of(where), payload)
        self._shard(size).update(operation)

    def delete(self, size: int, where: Filter) -> None:
        request = edge.ScrollRequest(
            limit=_LARGEST_PAGE, filter=values.filter_of(where), with_payload=False
        )
        while True:
            with self._shard(size).reading() as shard:
                doomed = [point.id for point in shard.scroll(request)[0]]
            if not doomed:
                return
            self._shard(size).update(edge.UpdateOperation.delete_points(doomed), len(doomed))

    def search(self, size: int, searches: Sequence[Search]) -> list[list[Hit]]:
        requests = list(map(values.request, searches))
        with self._shard(size).reading() as shard:
            batches = list(map(shard.query, requests))
        return [[Hit(str(p.id), p.score, p.payload or {}) for p in batch] for batch in batches]

    def scroll(self, size: int, where: Filter, fields: Sequence[str], page: int) -> Iterator[Hit]:
        offset, page, passing = None, min(page, _LARGEST_PAGE), values.filter_of(where)
        while True:
            request = edge.ScrollRequest(offset, page, passing, list(fields), with_vector=False)
            with self._shard(size).reading() as shard:
                found, offset = shard.scroll(request)
            yield from (Hit(str(point.id), 0, point.payload or {}) for point in found)
            if offset is None:
                return

    def count(self, size: int, filters: Sequence[Filter]) -> list[int]:
        requests = [edge.CountRequest(True, values.filter_of(where)) for where in filters]
        with self._shard(size).reading() as shard:
            return list(map(shard.count, requests))

    def facet(self, size: int, key: str, where: Filter, limit: int, exact: bool) -> dict[Any, int]:
        passing = None if where == Filter() else values.filter_of(where)
        with self._shard(size).reading() as shard:
            hits = shard.facet(edge.FacetRequest(key, limit, exact, passing)).hits
        return {hit.value: hit.count for hit in hits}

    def check(self) -> None:
        for shard in list(self.shards.values()):
            shard.check()

    def close(self) -> None:
        self._stopping.set()
        self._keeper.join()
        while self.shards:
            self.shards.popitem()[1].close()

    def _shard(self, size: int) -> Shard:
        if shard := self.shards.get(size):
            return shard
        raise Missing

    def _keep(self) -> None:
        while not self._stopping.wait(_UPKEEP_SECONDS):
            for shard in list(self.shards.values()):
                try:
                    shard.keep(self._stopping)
                except Unavailable as failure:
                    log.warning("upkeep of Qdrant Edge failed", cause=failure.cause)
