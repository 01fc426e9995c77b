"""Artifacts. Their bytes go into the store in short transactions, and appear in one last switch."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, count, takewhile
from pathlib import Path
from typing import IO

from memoryd.v1 import artifact_service_pb2 as pb
from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.engine import paging
from memoryd_server.engine.follower import current
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.names import find_memory, find_space, live_by_ids, space_name
from memoryd_server.engine.quota import Quota
from memoryd_server.engine.spaces import existing
from memoryd_server.engine.spool import spool
from memoryd_server.errors import Failure, Unavailable, check_count, invalid, not_allowed, quoted
from memoryd_server.model import artifacts, times
from memoryd_server.model.callers import Caller
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.model.records import Space
from memoryd_server.ports.annexes import Stored
from memoryd_server.ports.store import Reader, Store, Writer

# How long an upload's chunks outlive its last sign of life.
_LEASE = 120 * times.SECOND
_CHUNKS_AT_ONCE = 8


def _visible(
    caller: Caller, reader: Reader, space: Space, found: Iterable[Stored | None]
) -> Iterator[Stored]:
    """An artifact is seen with its memory. One without a memory lies in the root scope."""
    now = time.time_ns()
    for stored in caller.attending(filter(None, found)):
        owner = stored.artifact.memory_id
        owners = caller.own(reader.by_ids(space, [owner], salvage=True))
        if any(not times.expired(r.memory, now) for r in owners) if owner else caller.reach.whole:
            yield stored


class Artifacts:
    def __init__(self, store: Store, ledger: Ledger, quota: Quota, scratch: Path) -> None:
        self._store = store
        self._ledger = ledger
        self._quota = quota
        self._scratch = scratch

    @contextmanager
    def receive(
        self, caller: Caller, requests: Iterator[pb.UploadRequest]
    ) -> Iterator[Callable[[], pb.UploadResponse]]:
        """Takes in and verifies the bytes, and yields the work of storing them."""
        first = next(requests, None)
        if first is None:
            raise invalid("the upload", "has no message")
        refuse_unknown_fields("the request", first)
        artifact, measure = first.artifact, artifacts.Measure()
        artifacts.normalise(artifact, space_name(first.space))
        if not (artifact.memory_id or caller.reach.whole):
            raise not_allowed("a key with a scope limit must attach the artifact to a memory")
        with self._store.read(caller.tenant) as reader:
            held = reader.stored_bytes()
        with spool(self._scratch) as file:
            for request in chain([first], requests):
                measure.add(request.chunk)
                self._quota.check(held + max(measure.size, artifact.size))
                file.write(request.chunk)
            measure.settle(artifact)
            yield partial(self._keep, caller, first.space, artifact, file)

    def _keep(
        self, caller: Caller, name: str, artifact: pb.Artifact, file: IO[bytes]
    ) -> pb.UploadResponse:
        def owner(reader: Reader) -> int | None:
            if not artifact.memory_id:
                return None
            return find_memory(caller, reader, name, artifact.memory_id, time.time_ns())[1].key

        def begin(entry: Entry) -> tuple[Space, int]:
            owner(entry.writer)
            space = existing(entry, name)
            return space, entry.writer.artifacts(space).begin(entry.now + _LEASE)

        def add(chunks: list[tuple[int, bytes]], writer: Writer) -> None:
            kept = writer.artifacts(current(writer, space))
            caller.check()
            if not kept.hold(number, time.time_ns() + _LEASE):
                raise Unavailable("the upload stalled, and was given up")
            for position, data in chunks:
                kept.add_chunk(number, position, data)
            self._quota.check(writer.stored_bytes())

        def publish(chunks: list[tuple[int, bytes]], entry: Entry) -> None:
            add(chunks, entry.writer)
            artifact.create_time.CopyFrom(times.timestamp(entry.now))
            kept = entry.writer.artifacts(space)
            old = None if caller.reach.whole else kept.get(artifact.key)
            if old and not any(_visible(caller, entry.writer, space, [old])):
                raise not_allowed(
                    "artifact.key is in use outside the key's scopes. Choose another."
                )
            if kept.loosen(artifact.key):
                entry.loosened.append(space)
            kept.publish(number, artifact, owner(entry.writer))
            entry.take_revision()

        def abandon(entry: Entry) -> None:
            entry.writer.artifacts(space).hold(number, 0)
            entry.loosened.append(space)

        space, number = self._ledger.write(caller.tenant, begin)
        file.seek(0)
        try:
            chunks: list[tuple[int, bytes]] = []
            for chunk in enumerate(iter(partial(file.read, artifacts.CHUNK_BYTES), b"")):
                if len(chunks) == _CHUNKS_AT_ONCE:
                    self._store.write(caller.tenant, partial(add, chunks))
                    chunks = []
                chunks.append(chunk)
            self._ledger.write(caller.tenant, partial(publish, chunks))
        except BaseException:
            with suppress(Failure):
                self._ledger.write(caller.tenant, abandon)
            raise
        return pb.UploadResponse(artifact=artifact)

    def download(
        self, caller: Caller, request: pb.DownloadRequest
    ) -> Iterator[pb.DownloadResponse]:
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
            found = space and next(
                _visible(caller, reader, space, [reader.artifacts(space).get(request.key)]), None
            )
        if not (space and found):
            raise Failure(
                error_pb2.ERROR_REASON_ARTIFACT_NOT_FOUND,
                f"there is no artifact with the key {quoted(request.key)}",
            )
        number, artifact = found
        measure, response = artifacts.Measure(), pb.DownloadResponse(artifact=artifact)
        for position in count():
            with self._store.read(caller.tenant) as reader:
                kept = reader.artifacts(space)
                data = kept.chunk(number, position)
                if data is None and artifact.size and kept.get(request.key) != found:
                    raise Failure(
                        error_pb2.ERROR_REASON_CONFLICT,
                        "the artifact was replaced or erased during its download",
                    )
            measure.add(data or b"")
            last = data is None or measure.size >= artifact.size
            # The last bytes are held back, so that a damaged artifact never arrives whole.
            if last and not measure.agrees(artifact):
                raise Failure(
                    error_pb2.ERROR_REASON_STORAGE_CORRUPT,
                    "the artifact's stored bytes do not match its SHA-256",
                )
            response.chunk = data or b""
            yield response
            if last:
                return
            response = pb.DownloadResponse()

    def page(self, caller: Caller, request: pb.ListArtifactsRequest) -> pb.ListArtifactsResponse:
        size = paging.page_size(request.page_size, limits.PAGE_NAMES)
        with self._store.read(caller.tenant) as reader:
            space, owner = find_space(reader, request.space), None
            tokens = paging.SpaceTokens(
                reader, space, request.page_token, request.prefix, request.memory_id
            )
            after = tokens.read(request.page_token, str)
            if space and request.memory_id:
                owner = live_by_ids(caller, reader, space, [request.memory_id], time.time_ns())
            if space is None or owner == {}:
                return pb.ListArtifactsResponse()
            start = request.prefix if after is None else after + "\0"
            listed = reader.artifacts(space).listed(
                start, owner[request.memory_id].key if owner else None
            )
            within = takewhile(lambda each: each.artifact.key.startswith(request.prefix), listed)
            found = (stored.artifact for stored in _visible(caller, reader, space, within))
            page, more = paging.first_page(found, size, pb.Artifact.ByteSize)
        token = tokens.write(page[-1].key) if more else ""
        return pb.ListArtifactsResponse(artifacts=page, next_page_token=token)

    def delete(
        self, caller: Caller, request: pb.DeleteArtifactsRequest
    ) -> pb.DeleteArtifactsResponse:
        check_count("keys", len(request.keys), limits.PAGE_MEMORIES)

        def work(entry: Entry) -> pb.DeleteArtifactsResponse:
            space = find_space(entry.writer, request.space)
            if space is None:
                return pb.DeleteArtifactsResponse()
            kept = entry.writer.artifacts(space)
            found = list(_visible(caller, entry.writer, space, map(kept.get, set(request.keys))))
            for stored in found:
                kept.loosen(stored.artifact.key)
            if found:
                entry.take_revision()
                entry.loosened.append(space)
            return pb.DeleteArtifactsResponse(deleted_count=len(found))

        claim = Claim.of(caller, request, request.request_id)
        return self._ledger.once(caller, claim, pb.DeleteArtifactsResponse, work)
