"""Saves a tenant at one revision, and restores one in a single switch."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, count, takewhile
from operator import methodcaller
from pathlib import Path
from typing import IO, Any

from memoryd.v1 import snapshot_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd.v1.upkeep_service_pb2 import Policy
from memoryd_server import limits
from memoryd_server.engine import snapshot_file, succession, watch_tokens
from memoryd_server.engine.graph import live_links
from memoryd_server.engine.ledger import Ledger
from memoryd_server.engine.prefill import Prefill
from memoryd_server.engine.quota import Quota
from memoryd_server.engine.reads import live_count
from memoryd_server.engine.spaces import described
from memoryd_server.engine.spool import spool
from memoryd_server.engine.staging import Staging, check_empty
from memoryd_server.errors import Failure
from memoryd_server.model.batches import by_bytes
from memoryd_server.model.callers import Caller
from memoryd_server.model.records import Space, sound
from memoryd_server.ports.store import Reader, Store

_CHUNK_BYTES = limits.MIB


def _blocks(caller: Caller, reader: Reader, now: int) -> Iterator[pb.SnapshotBlock]:
    """All that a tenant holds, but for the memories that have expired and what belongs to them."""
    for space in reader.spaces():
        yield pb.SnapshotBlock(
            space=described(reader, space, now),
            policy=Policy.FromString(space.policy),
            unsettled=bool(space.unsettled),
        )
        expired = {r.memory.id: r.memory.superseded_by for r in reader.expired(space, now)}
        parts: dict[str, Iterable[Any]] = {
            "memories": _memories(reader, space, expired),
            "versions": (record.memory for record in reader.versions(space).all()),
            "feedback": reader.opinions(space).all(),
        }
        for field, items in parts.items():
            yield from _batched(
                field, (item for item in caller.attending(items) if item.id not in expired)
            )
        yield from _batched("edges", (link.edge for link in live_links(reader, space, now)))
        kept = reader.artifacts(space)
        for number, artifact in kept.listed(""):
            if artifact.memory_id not in expired:
                yield pb.SnapshotBlock(artifact=artifact)
                for chunk in takewhile(bool, map(partial(kept.chunk, number), count())):
                    caller.check()
                    yield pb.SnapshotBlock(chunk=chunk or b"")


def _memories(reader: Reader, space: Space, expired: Mapping[str, str]) -> Iterator[Memory]:
    """No sweep of the copy would release those that an expired memory supersedes."""
    for record in map(sound, reader.by_arrival(space, salvage=True)):
        is_orphan = expired and record.memory.superseded_by in expired
        yield (succession.released(record, expired) if is_orphan else record).memory


def _batched(field: str, items: Iterable[Any]) -> Iterator[pb.SnapshotBlock]:
    for batch in by_bytes(items, methodcaller("ByteSize")):
        block = pb.SnapshotBlock()
        getattr(block, field).extend(batch)
        yield block


class Snapshots:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        quota: Quota,
        prefill: Callable[[int], Prefill],
        scratch: Path,
    ) -> None:
        self._prefill = prefill
        self._store = store
        self._ledger = ledger
        self._quota = quota
        self._scratch = scratch

    def save(self, caller: Caller) -> Iterator[pb.SaveResponse]:
        with spool(self._scratch) as file:
            with self._store.read(caller.tenant) as reader:
                now = time.time_ns()
                response = pb.SaveResponse(
                    revision=reader.revision(),
                    memory_count=sum(live_count(reader, s, now) for s in reader.spaces()),
                )
                position = watch_tokens.Position.of(response.revision, reader.spaces())
                response.watch_token = watch_tokens.of_snapshots(caller.tenant).write(position)
                snapshot_file.write(file, _blocks(caller, reader, now))
            response.total_bytes = file.tell()
            file.seek(0)
            while chunk := file.read(_CHUNK_BYTES):
                response.chunk = chunk
                yield response
                response = pb.SaveResponse()

    @contextmanager
    def receive(self, requests: Iterator[pb.RestoreRequest]) -> Iterator[tuple[IO[bytes], bool]]:
        """The verified file, and whether it may replace data."""
        first = next(requests, pb.RestoreRequest())
        with spool(self._scratch) as file:

            def chunks() -> Iterator[bytes]:
                for request in chain([first], requests):
                    self._quota.check(file.tell())
                    yield request.chunk

            snapshot_file.receive(file, chunks())
            yield file, first.replace

    def restore(self, caller: Caller, file: IO[bytes], replace: bool) -> pb.RestoreResponse:
        with self._store.read(caller.tenant) as reader:
            if not replace:
                check_empty(reader)
            prefill = self._prefill(reader.revision() + 1)
        staging = Staging(self._store, caller.tenant, self._quota, prefill)
        try:
            with prefill:
                for block in snapshot_file.read(file):
                    caller.check()
                    staging.add(block)
                staging.add(None)
                prefill.wait()
                caller.check()
                response = self._ledger.write(caller.tenant, partial(staging.publish, replace))
                prefill.published(response.revision)
            return response
        except BaseException:
            with suppress(Failure):
                for space in staging.abandon():
                    self._ledger.erase(space)
            raise
