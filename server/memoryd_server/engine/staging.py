"""A restore's spaces: filled in short transactions while they have no name, then published."""

import time

from memoryd.v1 import error_pb2
from memoryd.v1 import snapshot_service_pb2 as pb
from memoryd_server import limits
from memoryd_server.engine import snapshot_file
from memoryd_server.engine.backlog import Change
from memoryd_server.engine.ledger import Entry
from memoryd_server.engine.loading import Loader
from memoryd_server.engine.names import space_name
from memoryd_server.engine.prefill import Prefill
from memoryd_server.engine.quota import Quota
from memoryd_server.engine.reads import live_count
from memoryd_server.engine.spaces import check_vector_size
from memoryd_server.errors import Failure, Unavailable, check_count, invalid, quoted
from memoryd_server.model import memories, policies, times
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.model.records import Shape, Space, new_stamp
from memoryd_server.ports.store import Reader, Store, Writer

# How long a restore's spaces outlive its last sign of life.
_LEASE = 120 * times.SECOND
_BAD_CONTENT = (
    error_pb2.ERROR_REASON_CHECKSUM_MISMATCH,
    error_pb2.ERROR_REASON_INVALID_FIELD,
    error_pb2.ERROR_REASON_LIMIT_EXCEEDED,
    error_pb2.ERROR_REASON_MODEL_MISMATCH,
    error_pb2.ERROR_REASON_VECTOR_SIZE_MISMATCH,
)


def check_empty(reader: Reader) -> None:
    now = time.time_ns()
    if any(
        live_count(reader, space, now) or next(reader.artifacts(space).listed(""), None)
        for space in reader.spaces()
    ):
        raise Failure(
            error_pb2.ERROR_REASON_TENANT_NOT_EMPTY,
            "the tenant holds data. Set replace to erase it, or restore into another tenant.",
        )


def _take_over(empty: Space, new: Space) -> None:
    """Keeps those settings of an empty space on which the snapshot is silent."""
    if empty.policy and new.policy not in (b"", empty.policy):
        raise Failure(
            error_pb2.ERROR_REASON_TENANT_NOT_EMPTY,
            f"space {quoted(empty.name or '')} has another policy than in the snapshot. "
            "Clear it, or set replace.",
        )
    new.policy = new.policy or empty.policy
    if new.unsettled:
        new.model, new.vector_size, new.unsettled = empty.model, empty.vector_size, empty.unsettled


class Staging:
    def __init__(self, store: Store, tenant: str, quota: Quota, prefill: Prefill) -> None:
        self._prefill = prefill
        self._quota = quota
        # It will replace all that the tenant has, so only this counts.
        self._staged_bytes = 0
        self._store = store
        self._tenant = tenant
        self._spaces: dict[str, Space] = {}
        self._loader: Loader | None = None
        self._renew_at = time.time_ns() + _LEASE // 4

    def add(self, block: pb.SnapshotBlock | None) -> None:
        """None marks the end."""
        try:
            if self._loader and (block is None or block.HasField("space")):
                self._write(self._loader, pb.SnapshotBlock())
            if block is None:
                return
            refuse_unknown_fields("a block", block)
            if block.HasField("space"):
                self._start(block)
            if self._loader is None:
                raise invalid("a block", "comes before any space")
            self._write(self._loader, block)
        except Failure as failure:
            if failure.reason in _BAD_CONTENT:
                raise snapshot_file.refused(f"is not valid: {failure.message}") from None
            raise

    def _write(self, loader: Loader, block: pb.SnapshotBlock) -> None:
        records, fill = loader.check(block)

        def work(writer: Writer) -> None:
            self._renew(writer)
            self._check_held(writer, loader.space)
            fill(writer)
            # So that a database which goes back is not taken to hold this block.
            loader.space.stamp = new_stamp()
            writer.save_space(loader.space)
            self._staged_bytes += writer.grown
            self._quota.check(self._staged_bytes)

        self._store.write(self._tenant, work)
        if records:
            self._prefill.add(loader.space, records)

    def _start(self, block: pb.SnapshotBlock) -> None:
        given = block.space
        policies.check(block.policy)
        name = space_name(given.name)
        if name in self._spaces:
            raise invalid(f"space {quoted(name)}", "comes twice")
        check_count("the tenant", len(self._spaces) + 1, limits.SPACES, "spaces")
        check_vector_size(given.vector_size)
        memories.check_name("vector_model", given.vector_model)

        def work(writer: Writer) -> Space:
            self._renew(writer)
            shape = Shape(given.vector_model, given.vector_size)
            return writer.add_space(None, shape, time.time_ns() + _LEASE)

        space = self._spaces[name] = self._store.write(self._tenant, work)
        space.policy, space.unsettled = block.policy.SerializeToString(), int(block.unsettled)
        self._loader = Loader(space, name)

    def _check_held(self, writer: Writer, space: Space) -> None:
        stored = writer.space_by_number(space.number)
        if stored is None or not stored.keep_until:
            raise Unavailable("the restore stalled for too long, and was given up")
        if stored.stamp != space.stamp:
            raise Unavailable("the database went back during the restore")

    def _renew(self, writer: Writer) -> None:
        now = time.time_ns()
        if now > self._renew_at:
            self._renew_at = now + _LEASE // 4
            for space in self._spaces.values():
                self._check_held(writer, space)
                space.keep_until = now + _LEASE
                writer.save_space(space)

    def publish(self, replace: bool, entry: Entry) -> pb.RestoreResponse:
        writer, count = entry.writer, 0
        if not replace:
            check_empty(writer)
        for old in list(writer.spaces()):
            if replace:
                entry.retire(old)
            elif new := self._spaces.get(old.name or ""):
                _take_over(old, new)
                entry.retire(old)
        revision = entry.take_revision()
        for name, space in self._spaces.items():
            self._check_held(writer, space)
            space.name, space.keep_until = name, 0
            space.revision = space.restored_revision = revision
            writer.save_space(space)
            entry.changes.append(Change(space, revision, (), ()))
            count += live_count(writer, space, entry.now)
        return pb.RestoreResponse(memory_count=count, revision=revision)

    def abandon(self) -> list[Space]:
        """Ends the leases. A space that was published after all, unknown to us, is left alone."""

        def work(writer: Writer) -> list[Space]:
            stored = (writer.space_by_number(space.number) for space in self._spaces.values())
            unpublished = [space for space in stored if space and space.name is None]
            for space in unpublished:
                space.keep_until = 0
                writer.save_space(space)
            return unpublished

        return self._store.write(self._tenant, work) if self._spaces else []
