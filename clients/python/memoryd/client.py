"""The asyncio client: its settings and the calls on memories. It inherits the other calls."""

import builtins
import copy
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import ClassVar, Literal, Self, TypedDict, Unpack

import grpc

from memoryd.arguments import (
    build,
    check_keywords,
    chosen,
    listed,
    new_request_id,
    one_or_many,
    required,
)
from memoryd.artifacts import ArtifactCalls
from memoryd.batches import BATCH_BYTES, each_of, encode_dedupe, upsert_requests
from memoryd.connection import PAGE_SIZE, Connection
from memoryd.feedback import FeedbackCalls
from memoryd.filters import FilterLike, encode_filter
from memoryd.graph import GraphCalls
from memoryd.history import HistoryCalls
from memoryd.memories import Memory, MemoryFields, MemoryLike, decode_memory
from memoryd.mutations import Forget, Mutation, Patch, Recover, Revert, Supersede, encode_mutation
from memoryd.operating import OperatorCalls
from memoryd.results import (
    Acknowledgement,
    Committed,
    Page,
    Rejection,
    Summary,
    Upserted,
)
from memoryd.searches import Hits, Search, SearchOptions, decode_hits, encode_search
from memoryd.snapshots import SnapshotCalls
from memoryd.spaces import SpaceCalls
from memoryd.streams import BACKLOG
from memoryd.times import decode_time, encode_time
from memoryd.transport import AsyncioTransport, Transport
from memoryd.upkeep import UpkeepCalls
from memoryd.v1 import memory_service_pb2 as pb

DEFAULT_ADDRESS = "127.0.0.1:50051"

_BATCHES_IN_FLIGHT = 4

Order = Literal["create_time", "importance", "access_time"]

_ORDERS = {
    "create_time": pb.LIST_ORDER_UNSPECIFIED,
    "importance": pb.LIST_ORDER_IMPORTANCE,
    "access_time": pb.LIST_ORDER_ACCESS_TIME,
}


def _log_damaged(id: str) -> None:
    logging.getLogger("memoryd").warning("the listing leaves out %r, which is damaged", id)


class Options(TypedDict, total=False):
    """Settings that a client is made with, and that `with_options` changes."""

    # The token that `memoryd keys create` printed. A key for one tenant needs no `tenant`.
    api_key: str
    tenant: str
    # Who the calls are made for. Versions and feedback record it.
    user: str
    space: str
    # Seconds for a call with its retries, or for each answer of a stream. 60 unless given.
    timeout: float | None
    # Seconds to go on retrying while the server is unavailable. 10 unless given.
    retry_for: float
    # Sent with every call, such as x-correlation-id.
    headers: Mapping[str, str]


class AsyncClient(
    SpaceCalls,
    HistoryCalls,
    GraphCalls,
    FeedbackCalls,
    UpkeepCalls,
    ArtifactCalls,
    SnapshotCalls,
    OperatorCalls,
):
    """A connection to one space of one tenant, for use on one event loop."""

    _transport_type: ClassVar[type[Transport]] = AsyncioTransport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        credentials: grpc.ChannelCredentials | None = None,
        **options: Unpack[Options],
    ) -> None:
        transport = self._transport_type(address, credentials)
        self._connection = Connection(transport, headers=(), timeout=60, retry_for=10)
        self._space = "default"
        self._configure(options)

    def with_options(self, **options: Unpack[Options]) -> Self:
        """A client with other settings on the same connection. Closing one closes both."""
        other = copy.copy(self)
        other._configure(options)
        return other

    async def close(self) -> None:
        await self._connection.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def add(
        self,
        content: str = "",
        *,
        id: str = "",
        dedupe: bool | float = False,
        link_similarity: float | None = None,
        **fields: Unpack[MemoryFields],
    ) -> str:
        """Stores one memory, replacing any of its scope with its id, and returns the id.

        With `dedupe`, the id may be that of a memory that its scope already had.
        """
        memory = {"content": content, "id": id, **fields}
        return (await self.commit([memory], dedupe=dedupe, link_similarity=link_similarity)).ids[0]

    async def update(
        self,
        id: str,
        content: str | None = None,
        *,
        expected_revision: int | None = None,
        **fields: Unpack[MemoryFields],
    ) -> int:
        """Changes the given fields, merging `metadata`, and returns the memory's revision."""
        changes = fields if content is None else {"content": content, **fields}
        return await self._revision_after([Patch(id, changes, expected_revision)])

    async def supersede(
        self,
        old_id: str,
        content: str = "",
        *,
        id: str = "",
        expected_revision: int | None = None,
        **fields: Unpack[MemoryFields],
    ) -> str:
        """Stores a memory that takes an old one's place in search, and returns the new id."""
        memory = {"content": content, "id": id, **fields}
        return (await self.commit([Supersede(old_id, memory, expected_revision)])).ids[0]

    async def revert(self, id: str, version: int, *, expected_revision: int | None = None) -> int:
        """Makes an earlier version the next one, and returns the memory's revision."""
        return await self._revision_after([Revert(id, version, expected_revision)])

    async def forget(self, ids: str | Iterable[str]) -> int:
        """Hides one memory or many from search, and returns their latest revision."""
        return await self._revision_after(map(Forget, one_or_many("ids", ids)))

    async def recover(self, ids: str | Iterable[str]) -> int:
        """Brings forgotten or superseded memories back, and returns their latest revision."""
        return await self._revision_after(map(Recover, one_or_many("ids", ids)))

    async def commit(
        self,
        mutations: Iterable[Mutation],
        *,
        dedupe: bool | float = False,
        link_similarity: float | None = None,
        request_id: str = "",
    ) -> Committed:
        """Applies mutations as one transaction. A bare memory is a put.

        `dedupe` leaves out a new memory whose scope has its text. As a number, it also finds the
        same words with other case or punctuation, at that cosine similarity. `link_similarity`
        links a new memory to those of that cosine.
        """
        request = build(
            pb.CommitRequest,
            space=self._space,
            mutations=[encode_mutation(each) for each in listed("mutations", mutations)],
            dedupe=encode_dedupe(dedupe),
            link_similarity=link_similarity,
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call("Commit", request)
        return Committed(
            response.ids[:], response.revision, response.duplicates[:], response.revisions[:]
        )

    async def upsert(
        self,
        memories: Iterable[MemoryLike] | AsyncIterable[MemoryLike],
        *,
        skip_invalid: bool = False,
        dedupe: bool | float = False,
        link_similarity: float | None = None,
        batch_bytes: int = BATCH_BYTES,
    ) -> Upserted:
        """Stores any number of memories, in batches that are each atomic and applied once.

        An invalid memory ends the upsert before its batch, unless `skip_invalid` is set.
        """
        total = Upserted(count=0, revision=0, rejections=[])
        async for batch in self.upsert_batches(
            memories,
            skip_invalid=skip_invalid,
            dedupe=dedupe,
            link_similarity=link_similarity,
            batch_bytes=batch_bytes,
        ):
            total.count += len(batch.ids) - len(batch.rejections) - len(batch.duplicates)
            total.duplicate_count += len(batch.duplicates)
            total.revision = batch.revision
            total.rejections += batch.rejections
        return total

    async def upsert_batches(
        self,
        memories: Iterable[MemoryLike] | AsyncIterable[MemoryLike],
        *,
        skip_invalid: bool = False,
        dedupe: bool | float = False,
        link_similarity: float | None = None,
        batch_bytes: int = BATCH_BYTES,
    ) -> AsyncGenerator[Acknowledgement, None]:
        """As `upsert`, yielding each batch's ids once it is durable. It works only as iterated."""
        settings = build(
            pb.UpsertRequest,
            space=self._space,
            skip_invalid=skip_invalid,
            dedupe=encode_dedupe(dedupe),
            link_similarity=link_similarity,
        )
        requests = upsert_requests(memories, settings, batch_bytes)
        answers = self._connection.pipeline(
            "MemoryService/Upsert", pb.UpsertResponse, requests, _BATCHES_IN_FLIGHT
        )
        async with aclosing(answers):
            async for batch, [response] in answers:
                yield batch.acknowledge(response)

    async def get(
        self, id: str, *, as_of: int | datetime | str | None = None, with_vectors: bool = False
    ) -> Memory | None:
        """The memory with this id, if there is one, or was at the revision or time `as_of`."""
        return next(iter(await self.get_many([id], as_of=as_of, with_vectors=with_vectors)), None)

    async def get_many(
        self,
        ids: Iterable[str],
        *,
        as_of: int | datetime | str | None = None,
        with_vectors: bool = False,
    ) -> builtins.list[Memory]:
        """The memories in the order asked for, without the unknown ones."""
        request = build(
            pb.GetRequest, space=self._space, ids=listed("ids", ids), with_vectors=with_vectors
        )
        if isinstance(as_of, (datetime, str)):
            encode_time("as_of", as_of, request.as_of_time)
        elif as_of is not None:
            request.MergeFrom(build(pb.GetRequest, as_of_revision=as_of))
        parts = await self._connection.call("Get", request)
        return [decode_memory(each, with_vectors) for part in parts for each in part.memories]

    async def list(
        self,
        filter: FilterLike | None = None,
        *,
        limit: int | None = None,
        order: Order = "create_time",
        with_vectors: bool = False,
        on_damaged: Callable[[str], object] = _log_damaged,
    ) -> AsyncGenerator[Memory, None]:
        """All matching memories, or the first `limit`, highest `order` first, page by page.

        `on_damaged` gets the id of each that is left out as damaged. By default it is logged.
        """
        token, damaged = "", set[str]()
        while limit != 0:
            size = PAGE_SIZE if limit is None else min(limit, PAGE_SIZE)
            page = await self.list_page(
                filter, order=order, page_size=size, page_token=token, with_vectors=with_vectors
            )
            for id in sorted(set(page.damaged_ids) - damaged):
                damaged.add(id)
                on_damaged(id)
            for memory in page.memories:
                yield memory
            if not (token := page.next_page_token):
                return
            if limit is not None:
                limit -= len(page.memories)

    async def list_page(
        self,
        filter: FilterLike | None = None,
        *,
        order: Order = "create_time",
        page_size: int = 100,
        page_token: str = "",
        with_vectors: bool = False,
    ) -> Page:
        """One page of `list`, for callers that keep the token themselves."""
        request = build(
            pb.ListRequest,
            space=self._space,
            filter=encode_filter(filter),
            order=chosen("order", order, _ORDERS),
            page_size=page_size,
            page_token=page_token,
            with_vectors=with_vectors,
        )
        [page] = await self._connection.call("List", request)
        memories = [decode_memory(each, with_vectors) for each in page.memories]
        return Page(memories, page.next_page_token, [*page.damaged_ids])

    async def search(self, query: str = "", **options: Unpack[SearchOptions]) -> Hits:
        """The best matches for a query, a `vector` or both."""
        request = encode_search(Search(query, **options), self._space)
        return decode_hits(await self._connection.call("Search", request), request.with_vectors)

    async def search_many(
        self, searches: Iterable[Search | str] | AsyncIterable[Search | str]
    ) -> AsyncGenerator[Hits | Rejection, None]:
        """Answers searches in order, over one stream. One that the server refuses is yielded."""

        async def requests() -> AsyncGenerator[tuple[bytes, tuple[int, bool]], None]:
            index = 0
            async for each in each_of("searches", searches):
                search = each if isinstance(each, Search) else Search(each)
                request = pb.SearchManyRequest(search=encode_search(search, self._space))
                yield request.SerializeToString(), (index, search.with_vectors)
                index += 1

        answers = self._connection.pipeline(
            "MemoryService/SearchMany",
            pb.SearchManyResponse,
            requests(),
            # Any other source may be waiting for an answer before it gives its next search.
            BACKLOG if isinstance(searches, Collection) else 1,
            more=lambda response: response.more,
        )
        async with aclosing(answers):
            async for (index, with_vectors), parts in answers:
                if parts[-1].HasField("rejection"):
                    yield Rejection.decode(parts[-1].rejection, index)
                else:
                    yield decode_hits((part.page for part in parts), with_vectors)

    async def delete(self, ids: str | Iterable[str], *, request_id: str = "") -> int:
        """Erases one memory or many, and returns how many existed."""
        request = build(
            pb.DeleteRequest,
            space=self._space,
            ids=one_or_many("ids", ids),
            request_id=request_id or new_request_id(),
        )
        [response] = await self._connection.call("Delete", request)
        return int(response.deleted_count)

    async def purge(
        self,
        filter: FilterLike | None = None,
        *,
        everything: bool = False,
        dry_run: bool = False,
        request_id: str = "",
    ) -> int:
        """Erases what matches, and returns the count. The whole space takes `everything`."""
        request = build(
            pb.PurgeRequest,
            space=self._space,
            filter=encode_filter(filter),
            everything=everything,
            dry_run=dry_run,
            request_id=request_id or ("" if dry_run else new_request_id()),
        )
        [response] = await self._connection.call("Purge", request)
        return int(response.deleted_count)

    async def describe(self, filter: FilterLike | None = None) -> Summary:
        """Counts the matching memories, and gives the range of their creation times."""
        request = build(pb.DescribeRequest, space=self._space, filter=encode_filter(filter))
        [found] = await self._connection.call("Describe", request)
        if not found.count:
            return Summary(0, None, None)
        return Summary(found.count, decode_time(found.oldest_time), decode_time(found.newest_time))

    async def count(self, filter: FilterLike | None = None) -> int:
        """The exact number of matching memories."""
        return (await self.describe(filter)).count

    async def scopes(self, scope: str = "/") -> AsyncGenerator[tuple[str, int], None]:
        """Each child of a scope, with the number of memories in its subtree."""
        request = build(pb.ListScopesRequest, **self._subtree(scope))
        async for page in self._connection.pages("ListScopes", request):
            for each in page.scopes:
                yield each.scope, each.count

    async def tags(self, scope: str = "/") -> AsyncGenerator[tuple[str, int], None]:
        """Each tag used in a scope's subtree, with the number of memories that carry it."""
        request = build(pb.ListTagsRequest, **self._subtree(scope))
        async for page in self._connection.pages("ListTags", request):
            for each in page.tags:
                yield each.tag, each.count

    async def _revision_after(self, mutations: Iterable[Mutation]) -> int:
        """The tenant's revision may be past that of a memory which the commit left as it was."""
        done = await self.commit(mutations)
        return max(done.revisions, default=done.revision)

    def _configure(self, options: Options) -> None:
        check_keywords(options, Options)
        old = self._connection
        headers = dict(old.headers)
        headers.update((name.lower(), value) for name, value in options.get("headers", {}).items())
        if "api_key" in options:
            headers["authorization"] = f"Bearer {required('api_key', options['api_key']).strip()}"
        if "tenant" in options:
            headers["x-tenant-id"] = options["tenant"]
        if "user" in options:
            headers["x-user-id"] = options["user"]
        self._space = required("space", options.get("space", self._space))
        self._connection = Connection(
            old.transport,
            tuple(headers.items()),
            options.get("timeout", old.timeout),
            options.get("retry_for", old.retry_for),
        )

    def _subtree(self, scope: str) -> dict[str, object]:
        return {"space": self._space, "scope": required("scope", scope), "page_size": PAGE_SIZE}
