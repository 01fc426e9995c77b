"""Runs LangGraph's batches: the reads first, and then the puts as one transaction."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Self

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    ensure_embeddings,
    get_text_at_path,
)

from memoryd import DEFAULT_ADDRESS, Memory
from memoryd.arguments import one_or_many
from memoryd.errors import invalid
from memoryd.frameworks.binding import Binding, Embedder, Server
from memoryd.frameworks.langgraph.filters import selection
from memoryd.frameworks.langgraph.items import id_of, item_fields, to_mutation
from memoryd.frameworks.langgraph.namespaces import list_namespaces


@dataclass(slots=True)
class _Batch:
    ops: list[Op]
    # The last put of each item, with its texts to index.
    puts: list[tuple[PutOp, list[str]]]
    # What needs a vector, and then the vectors in the same order.
    texts: list[str]
    queries: list[str]
    text_vectors: list[list[float]] = field(default_factory=list)
    query_vectors: list[list[float]] = field(default_factory=list)


class MemorydStore(BaseStore):
    """For `graph.compile(store=...)`, in sync and async graphs alike.

    An `index` without `embed` leaves embedding to the server. With no `index`, a query is
    ignored, as in LangGraph's own stores.
    """

    supports_ttl = True

    def __init__(
        self,
        server: Server = DEFAULT_ADDRESS,
        *,
        space: str | None = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self.index_config = index
        self.ttl_config = ttl
        settings: Mapping[str, Any] = index or {}
        # LangGraph's SQLite store knows the fields by the second name.
        fields = settings.get("fields") or settings.get("text_fields") or "$"
        self._fields: list[str] = one_or_many("fields", fields)
        self.embeddings = ensure_embeddings(index["embed"]) if index and "embed" in index else None
        embedder: Embedder = "none" if index is None else "server"
        self._binding = Binding(
            server, space, "langgraph", "framework" if self.embeddings else embedder
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def setup(self) -> None:
        """Nothing is left to do. Code written for LangGraph's SQL stores calls this."""

    def close(self) -> None:
        self._binding.close()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._plan(ops)
        if self.embeddings:
            if batch.texts:
                batch.text_vectors = self.embeddings.embed_documents(batch.texts)
            batch.query_vectors = list(map(self.embeddings.embed_query, batch.queries))
        return self._run(batch)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._plan(ops)
        if self.embeddings:
            if batch.texts:
                batch.text_vectors = await self.embeddings.aembed_documents(batch.texts)
            embedding = map(self.embeddings.aembed_query, batch.queries)
            batch.query_vectors = await asyncio.gather(*embedding)
        return await asyncio.to_thread(self._run, batch)

    def _plan(self, given: Iterable[Op]) -> _Batch:
        ops = list(given)
        last = {id_of(op): op for op in ops if isinstance(op, PutOp)}
        puts = [(op, self._texts(op)) for op in last.values()]
        if not self.embeddings:
            return _Batch(ops, puts, [], [])
        texts = dict.fromkeys(chain.from_iterable(texts for _, texts in puts))
        queries = dict.fromkeys(op.query for op in ops if isinstance(op, SearchOp) and op.query)
        return _Batch(ops, puts, list(texts), list(queries))

    def _texts(self, op: PutOp) -> list[str]:
        if self.index_config is None or op.value is None or op.index is False:
            return []
        paths = self._fields if op.index is None else op.index
        texts = (text for path in paths for text in get_text_at_path(op.value, path))
        return list(dict.fromkeys(texts))

    def _run(self, batch: _Batch) -> list[Result]:
        vectors = dict(zip(batch.texts, batch.text_vectors, strict=True))
        query_vectors = dict(zip(batch.queries, batch.query_vectors, strict=True))
        mutations = [to_mutation(op, texts, vectors) for op, texts in batch.puts]
        wanted = [id_of(op) for op in batch.ops if isinstance(op, GetOp)]
        stored = {each.id: each for each in self._binding.client.get_many(wanted)} if wanted else {}

        results: list[Result] = []
        refreshed: list[Memory] = []
        for op in batch.ops:
            if isinstance(op, GetOp):
                memory = stored.get(id_of(op))
                results.append(Item(**item_fields(memory)) if memory else None)
                refreshed += [memory] if memory and op.refresh_ttl else []
            elif isinstance(op, SearchOp):
                found = self._search(op, query_vectors.get(op.query or ""))
                results.append([SearchItem(**item_fields(m), score=score) for m, score in found])
                refreshed += [each for each, _ in found if op.refresh_ttl]
            elif isinstance(op, ListNamespacesOp):
                results.append(list_namespaces(self._binding.client, op))
            elif isinstance(op, PutOp):
                results.append(None)
            else:
                raise invalid("ops", f"holds {op!r:.60}, which is no operation")

        if sliding := {memory.id for memory in refreshed if memory.ttl}:
            self._binding.client.touch(sliding)
        if mutations:
            self._binding.client.commit(mutations)
        return results

    def _search(
        self, op: SearchOp, vector: list[float] | None
    ) -> list[tuple[Memory, float | None]]:
        if op.limit < 0 or op.offset < 0:
            raise invalid("limit and offset", "must not be negative")
        if not op.limit:
            return []
        filter, end = selection(op), op.offset + op.limit
        if vector is not None:
            hits = self._binding.client.search(
                vector=vector, mode="vector", filter=filter, limit=end
            )
        elif op.query and op.query.strip() and self.index_config is not None:
            hits = self._binding.client.search(op.query, filter=filter, limit=end)
        else:
            memories = self._binding.client.list(filter, limit=end)
            return [(memory, None) for memory in islice(memories, op.offset, None)]
        return [(hit.memory, hit.score) for hit in hits[op.offset :]]
