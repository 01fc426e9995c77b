"""Saves a tenant at one revision, and restores one in a single switch."""

import errno
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

from memoryd.v1 import error_pb2
from memoryd.v1 import snapshot_service_pb2 as pb
from memoryd.v1.memory_pb2 import Memory
from memoryd_server import limits
from memoryd_server.engine import snapshot_file
from memoryd_server.engine.ledger import Ledger
from memoryd_server.engine.reads import live_count
from memoryd_server.engine.spaces import described
from memoryd_server.engine.staging import Staging, check_empty
from memoryd_server.errors import Failure
from memoryd_server.model import times
from memoryd_server.model.batches import by_bytes
from memoryd_server.ports.store import Reader, Store

_CHUNK_BYTES = limits.MIB


def blocks(reader: Reader, now: int) -> Iterator[pb.SnapshotBlock]:
    """A tenant's spaces and memories, but for those that have expired."""
    for space in reader.spaces():
        yield pb.SnapshotBlock(space=described(reader, space, now))
        live = (r.memory for r in reader.by_arrival(space) if not times.expired(r.memory, now))
        for batch in by_bytes(live, Memory.ByteSize):
            yield pb.SnapshotBlock(memories=batch)


class Snapshots:
    def __init__(self, store: Store, ledger: Ledger, scratch: Path) -> None:
        self._store = store
        self._ledger = ledger
        self._scratch = scratch

    @contextmanager
    def _spool(self) -> Iterator[IO[bytes]]:
        """A file between the store and the client, so that no transaction waits on a client."""
        try:
            with tempfile.TemporaryFile(dir=self._scratch) as file:
                yield file
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            message = "the server's disk has no room for the snapshot"
            raise Failure(error_pb2.ERROR_REASON_STORAGE_FULL, message) from error

    def save(self, tenant: str) -> Iterator[pb.SaveResponse]:
        with self._spool() as file:
            with self._store.read(tenant) as reader:
                now = time.time_ns()
                response = pb.SaveResponse(
                    revision=reader.revision(),
                    memory_count=sum(live_count(reader, s, now) for s in reader.spaces()),
                )
                snapshot_file.write(file, blocks(reader, now))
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
        with self._spool() as file:
            snapshot_file.receive(file, (request.chunk for request in chain([first], requests)))
            yield file, first.replace

    def restore(self, tenant: str, file: IO[bytes], replace: bool) -> pb.RestoreResponse:
        return self.load(tenant, snapshot_file.read(file), replace)

    def load(
        self, tenant: str, content: Iterable[pb.SnapshotBlock], replace: bool
    ) -> pb.RestoreResponse:
        if not replace:
            with self._store.read(tenant) as reader:
                check_empty(reader)
        staging = Staging(self._store, tenant)
        try:
            for block in content:
                staging.add(block)
            return self._ledger.write(tenant, partial(staging.publish, replace))
        except BaseException:
            with suppress(Failure):
                for space in staging.abandon():
                    self._ledger.erase(space)
            raise
