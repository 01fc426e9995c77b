"""The client that `memoryd.local_first` makes."""

import builtins
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import islice
from typing import Self, Unpack

import grpc

from memoryd.arguments import at_least_one, build, listed, one_or_many
from memoryd.blocking import Client
from memoryd.client import Options
from memoryd.errors import FailedPreconditionError, NotFoundError, invalid
from memoryd.filters import FilterLike
from memoryd.memories import Memory, MemoryFields, MemoryLike, encode_memory
from memoryd.mutations import Patch, encode_mutation
from memoryd.searches import Hit, Search, SearchOptions
from memoryd.v1.memory_service_pb2 import DeleteRequest
from memoryd_server.errors import quoted
from memoryd_server.local.delivery import log, without_computed_vectors
from memoryd_server.local.folders import Folders
from memoryd_server.local.reads import Found, Reads
from memoryd_server.local.shard import Shard
from memoryd_server.local.sync import Backlog, Sync
from memoryd_server.model.keys import DEFAULT_TENANT
from memoryd_server.model.records import DEFAULT_SPACE
from memoryd_server.settings import Settings

_BATCH = 500
# Each needs one search to see all the candidates.
_NOT_OFFERED = ("diversity", "max_characters", "neighbours", "explain")


class LocalFirstClient:
    """One space of one tenant. A write returns once it is durable here. Threads may share it."""

    def __init__(
        self,
        settings: Settings,
        address: str,
        credentials: grpc.ChannelCredentials | None,
        options: Options,
        flush_every: float | None,
    ) -> None:
        headers = {name.lower(): value for name, value in options.get("headers", {}).items()}
        tenant = options.get("tenant", headers.get("x-tenant-id"))
        if tenant is None and ("api_key" in options or "authorization" in headers):
            # Waiting changes are filed by tenant, and must not reach another key's.
            raise invalid("tenant", "is required with an API key")
        tenant = tenant or DEFAULT_TENANT
        self._user = options.get("user", headers.get("x-user-id", ""))
        # A change is sent under the user who wrote it, who for an adopted one may be nobody.
        headers.pop("x-user-id", None)
        anonymous: Options = {"timeout": 10, "retry_for": 2, **options, "headers": headers}
        anonymous.pop("user", None)
        with ExitStack() as on_failure:
            self._centre = Client(address, credentials=credentials, **anonymous)
            on_failure.callback(self._centre.close)
            self._impatient = self._centre.with_options(retry_for=0)
            reader = self._centre.with_options(**options).with_options(retry_for=0)
            try:
                folders = Folders(settings.data, tenant, options.get("space", DEFAULT_SPACE))
                self._sync = Sync(folders, settings)
            except OSError as error:
                message = f"cannot use {settings.data}: {error.strerror}"
                raise FailedPreconditionError(message) from error
            on_failure.pop_all()
        self._shard: Shard = self._sync.own
        self._reads = Reads(self._shard, reader)
        self._closing, self._closed = threading.Lock(), threading.Event()
        self._flusher = threading.Thread(
            target=self._keep_flushing, args=[flush_every], name="memoryd-sync", daemon=True
        )
        self._flusher.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, content: str = "", *, id: str = "", **fields: Unpack[MemoryFields]) -> str:
        """Stores one memory, replacing any of its scope with its id, and returns the id."""
        return self.upsert([{"content": content, "id": id, **fields}])[0]

    def upsert(self, memories: Iterable[MemoryLike]) -> builtins.list[str]:
        """Stores any number of memories, and returns their ids. An invalid one ends it."""
        ids: list[str] = []
        messages = map(encode_memory, listed("memories", memories))
        while batch := list(islice(messages, _BATCH)):
            ids += self._shard.put(batch, len(ids), self._user)
        return ids

    def update(self, id: str, content: str | None = None, **fields: Unpack[MemoryFields]) -> None:
        """Changes the given fields. A memory that the shard does not have needs the centre."""
        patch = Patch(id, fields if content is None else {"content": content, **fields})
        message = encode_mutation(patch).patch
        # Read first, so that no other thread's write waits for the centre.
        if (base := self.get(id, with_vectors=True)) is None:
            raise NotFoundError(f"no memory has the id {quoted(id)}", "MEMORY_NOT_FOUND")
        self._shard.update(encode_memory(without_computed_vectors(base)), message, self._user)

    def delete(self, ids: str | Iterable[str]) -> None:
        """Erases one memory or many, whether the shard has them or only the centre."""
        request = build(DeleteRequest, ids=one_or_many("ids", ids))
        self._shard.delete(sorted(set(request.ids) - {""}), self._user)

    def get(self, id: str, *, with_vectors: bool = False) -> Memory | None:
        """None means that there is no such memory. If only the centre could say, it may raise."""
        found = self.get_many([id], with_vectors=with_vectors)
        if found.outage:
            raise found.outage
        return next(iter(found), None)

    def get_many(self, ids: Iterable[str], *, with_vectors: bool = False) -> Found[Memory]:
        """The memories in the order asked for, without the unknown ones."""
        return self._reads.get(listed("ids", ids), with_vectors)

    def list(
        self,
        filter: FilterLike | None = None,
        *,
        limit: int | None = None,
        with_vectors: bool = False,
    ) -> Found[Memory]:
        """All matching memories, or the first `limit`, newest first."""
        return self._reads.newest(filter, limit and at_least_one("limit", limit), with_vectors)

    def search(self, query: str = "", **options: Unpack[SearchOptions]) -> Found[Hit]:
        """The best matches of the shard and the centre together."""
        for name in _NOT_OFFERED:
            if options.get(name):
                raise invalid(name, "is not offered by a local-first client. Use a Client.")
        return self._reads.search(Search(query, **options))

    @property
    def backlog(self) -> Backlog:
        """What the centre does not have yet."""
        return self._sync.backlog

    def flush(self) -> Backlog:
        """Sends all changes, those refused before included, and returns what is left."""
        self._sync.flush(self._centre, retry_refused=True)
        return self.backlog

    def discard(self, ids: str | Iterable[str]) -> int:
        """Gives up the refused changes to these memories, and returns how many there were."""
        return self._sync.discard(set(one_or_many("ids", ids)))

    def close(self) -> Backlog:
        """Flushes, and returns what is left for the next worker. Closing again does nothing."""
        with self._closing, ExitStack() as stack:
            if not self._closed.is_set():
                self._closed.set()
                stack.callback(self._centre.close)
                stack.callback(self._sync.close)
                self._flusher.join()
                self.flush()
        return self.backlog

    def _keep_flushing(self, seconds: float | None) -> None:
        while seconds and not self._closed.is_set():
            try:
                self._sync.flush(self._impatient, retry_refused=False)
            except Exception:
                log.exception("a flush failed, and its changes are kept")
            self._closed.wait(min(seconds, threading.TIMEOUT_MAX))
