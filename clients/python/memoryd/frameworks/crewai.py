"""CrewAI's StorageBackend."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from crewai.memory.storage.backend import EmbeddingDimensionMismatchError
from crewai.memory.types import MemoryRecord, ScopeInfo

from memoryd import (
    DEFAULT_ADDRESS,
    Field,
    Filter,
    InvalidArgumentError,
    Memory,
    NotFoundError,
    Patch,
    all_of,
    in_scope,
)
from memoryd.frameworks import values
from memoryd.frameworks.binding import Binding, Server

Scored = list[tuple[MemoryRecord, float]]


class MemorydStorage:
    """For `Memory(storage=...)`. Threads and copies may share it."""

    def __init__(self, server: Server = DEFAULT_ADDRESS, *, space: str | None = None) -> None:
        self._server = server
        self._open: Binding | None = Binding(server, space, "crewai", "framework")
        self._space = self._open.space

    def __deepcopy__(self, _: object) -> "MemorydStorage":
        return self

    def save(self, records: list[MemoryRecord]) -> None:
        """Stores all of the records or none."""
        if records:
            with self._sized(record.embedding for record in records):
                self._binding.client.commit(map(_to_memory, records))

    def update(self, record: MemoryRecord) -> None:
        """Unlike `save`, it may move the record to another scope."""
        move = Patch(record.id, {"scope": record.scope})
        try:
            with self._sized([record.embedding]):
                self._binding.client.commit([move, _to_memory(record)])
        except NotFoundError:
            self.save([record])

    def search(
        self,
        query_embedding: list[float],
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        metadata_filter: dict[str, Any] | None = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> Scored:
        """Scores are plain cosines. The records come without their embeddings."""
        if limit <= 0 or min_score > 1:
            return []
        with self._sized([query_embedding]):
            hits = self._binding.client.search(
                vector=query_embedding,
                mode="vector",
                filter=_selection(scope_prefix, categories, metadata_filter),
                limit=limit,
                min_similarity=max(min_score, -1),
            )
        return [(_to_record(hit.memory), hit.score) for hit in hits]

    def delete(
        self,
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        record_ids: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: dict[str, Any] | None = None,
    ) -> int:
        """Erases the records that meet every criterion, and returns their count."""
        more = []
        if record_ids is not None:
            more.append(Field("id").one_of(record_ids))
        if older_than is not None:
            more.append(Field("create_time") < _aware(older_than))
        selection = _selection(scope_prefix, categories, metadata_filter, *more)
        return self._binding.client.purge(selection, everything=selection is None)

    def get_record(self, record_id: str) -> MemoryRecord | None:
        memory = self._binding.client.get(record_id, with_vectors=True)
        return _to_record(memory) if memory else None

    def list_records(
        self, scope_prefix: str | None = None, limit: int = 200, offset: int = 0
    ) -> list[MemoryRecord]:
        """Newest first, with their embeddings."""
        if limit <= 0 or offset < 0:
            return []
        memories = self._binding.client.list(
            _selection(scope_prefix), limit=offset + limit, with_vectors=True
        )
        return [_to_record(memory) for memory in islice(memories, offset, None)]

    def touch_records(self, record_ids: list[str]) -> None:
        if record_ids:
            self._binding.client.touch(record_ids)

    def get_scope_info(self, scope: str) -> ScopeInfo:
        summary = self._binding.client.describe(_selection(scope))
        return ScopeInfo(
            path=scope.rstrip("/") or "/",
            record_count=summary.count,
            categories=list(self.list_categories(scope)),
            oldest_record=summary.oldest_time and _naive(summary.oldest_time),
            newest_record=summary.newest_time and _naive(summary.newest_time),
            child_scopes=self.list_scopes(scope),
        )

    def list_scopes(self, parent: str = "/") -> list[str]:
        return sorted(scope for scope, _ in self._binding.client.scopes(parent or "/"))

    def list_categories(self, scope_prefix: str | None = None) -> dict[str, int]:
        return dict(self._binding.client.tags(scope_prefix or "/"))

    def count(self, scope_prefix: str | None = None) -> int:
        return self._binding.client.count(_selection(scope_prefix))

    def reset(self, scope_prefix: str | None = None) -> None:
        """After a whole reset the space takes vectors of any size, as CrewAI's advice expects."""
        if _selection(scope_prefix) is None:
            self._binding.start_over()
        else:
            self.delete(scope_prefix)

    def close(self) -> None:
        """A later call connects again: another Memory may share this storage."""
        binding, self._open = self._open, None
        if binding:
            binding.close()

    async def asave(self, records: list[MemoryRecord]) -> None:
        await asyncio.to_thread(self.save, records)

    async def asearch(
        self,
        query_embedding: list[float],
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        metadata_filter: dict[str, Any] | None = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> Scored:
        return await asyncio.to_thread(
            self.search,
            query_embedding,
            scope_prefix,
            categories,
            metadata_filter,
            limit,
            min_score,
        )

    async def adelete(
        self,
        scope_prefix: str | None = None,
        categories: list[str] | None = None,
        record_ids: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: dict[str, Any] | None = None,
    ) -> int:
        return await asyncio.to_thread(
            self.delete, scope_prefix, categories, record_ids, older_than, metadata_filter
        )

    @property
    def _binding(self) -> Binding:
        binding = self._open or Binding(self._server, self._space, "crewai", "framework")
        self._open = binding
        return binding

    @contextmanager
    def _sized(self, embeddings: Iterable[list[float] | None]) -> Iterator[None]:
        """Raises a wrong vector size as CrewAI's own error."""
        try:
            yield
        except InvalidArgumentError as error:
            if error.reason != "VECTOR_SIZE_MISMATCH":
                raise
            sizes = [len(each) for each in embeddings if each]
            spaces = {each.name: each.vector_size for each in self._binding.client.spaces()}
            stored = spaces.get(self._space) or sizes[0]
            wrong = next((size for size in sizes if size != stored), stored)
            raise EmbeddingDimensionMismatchError(stored, wrong) from error


def _selection(
    scope: str | None,
    categories: list[str] | None = None,
    metadata: dict[str, Any] | None = None,
    *more: Filter,
) -> Filter | None:
    parts = [*more, *(values.equals((key,), value) for key, value in (metadata or {}).items())]
    if scope and scope.strip("/"):
        parts.append(in_scope(scope))
    if categories:
        parts.append(Field("tags").one_of(categories))
    return all_of(*parts) if parts else None


def _to_memory(record: MemoryRecord) -> Memory:
    accessed = _aware(record.last_accessed).isoformat()
    return Memory(
        record.content,
        id=record.id,
        scope=record.scope,
        # A model picks the categories, and an empty one is not worth losing the record for.
        tags=[category for category in record.categories if category],
        importance=record.importance,
        metadata=values.pack(record.metadata, private=record.private, last_accessed=accessed),
        source=record.source or "",
        create_time=_aware(record.created_at),
        vector=record.embedding or None,
    )


def _to_record(memory: Memory) -> MemoryRecord:
    assert memory.create_time
    metadata, notes = values.unpack(memory.metadata)
    written = notes.get("last_accessed")
    accessed = datetime.fromisoformat(written) if written else memory.create_time
    if memory.usage and memory.usage.access_time:
        accessed = max(accessed, memory.usage.access_time)
    return MemoryRecord(
        id=memory.id,
        content=memory.content,
        scope=memory.scope,
        categories=list(memory.tags),
        metadata=metadata,
        importance=memory.importance or 0.0,
        created_at=_naive(memory.create_time),
        last_accessed=_naive(accessed),
        embedding=None if memory.vector is None else list(memory.vector),
        source=memory.source or None,
        private=notes.get("private", False),
    )


def _aware(time: datetime) -> datetime:
    """CrewAI's times are in UTC, and name no zone."""
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _naive(time: datetime) -> datetime:
    time = time.astimezone(UTC)
    return datetime.combine(time.date(), time.time())
