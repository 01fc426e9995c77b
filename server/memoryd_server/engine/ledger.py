"""Runs every write: one transaction holds its records, its log entry and its receipt."""

import hashlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from google.protobuf.message import Message

from memoryd.v1 import error_pb2
from memoryd_server import limits
from memoryd_server.engine.backlog import Change
from memoryd_server.engine.bell import Bell
from memoryd_server.engine.follower import Follower
from memoryd_server.engine.quota import Quota
from memoryd_server.errors import Failure, Unavailable, over_limit, quoted
from memoryd_server.model import scopes
from memoryd_server.model.callers import Caller
from memoryd_server.model.log import Notes
from memoryd_server.model.memories import check_name
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Reader, Receipt, Store, Writer

T = TypeVar("T")
R = TypeVar("R", bound=Message)

_WITHDRAWN_AT_ONCE = 256


class Claim(NamedTuple):
    """A request's id, and the payload that goes with it."""

    request_id: str
    digest: bytes
    # What its receipt is kept under.
    name: str

    @classmethod
    def of(cls, caller: Caller, request: Message, request_id: str) -> "Claim | None":
        data = refuse_unknown_fields("the request", request)
        if not request_id:
            return None
        check_name("request_id", request_id)
        digest = hashlib.sha256(request.DESCRIPTOR.name.encode() + b"\0")
        digest.update(data)
        # A receipt tells of the memories within one reach, so no other may replay it.
        reach = "" if caller.reach.whole else f"\0{scopes.digest(repr(caller.reach.roots))}\0"
        return cls(request_id, digest.digest(), reach + request_id)

    def answer(self, reader: Reader, kind: type[R]) -> R | None:
        """The response that the request got before."""
        receipt = reader.receipt(self.name)
        if receipt and receipt.digest != self.digest:
            raise Failure(
                error_pb2.ERROR_REASON_REQUEST_ID_REUSED,
                f"request_id {quoted(self.request_id)} was used for another request. Use a new id.",
            )
        return kind.FromString(receipt.response) if receipt else None


class Entry:
    """A write in progress. It takes a revision only if it changes something."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        # Most clients' times go no finer than microseconds.
        self.now = time.time_ns() // 1000 * 1000
        self.changes: list[Change] = []
        self.retired: list[Space] = []
        # Spaces whose loose artifacts are to be erased after the transaction.
        self.loosened: list[Space] = []
        self._taken: int | None = None

    def take_revision(self) -> int:
        if self._taken is None:
            self._taken = self.writer.advance()
        return self._taken

    @property
    def revision(self) -> int:
        """The tenant's revision once this write is done."""
        return self._taken or self.writer.revision()

    @property
    def erases(self) -> bool:
        return bool(self.retired or self.loosened or any(c.removed for c in self.changes))

    def log(
        self,
        space: Space,
        written: Sequence[Record],
        removed: Sequence[int],
        notes: Notes | None = None,
    ) -> None:
        """`written` is in order of key. Call it once for a space, after the writer's changes."""
        previous = space.position
        keys = [*(record.key for record in written), *removed]
        if space.successor:
            self._withdraw(space, keys)
        self.writer.log(space, self.take_revision(), keys, self.now, notes)
        if removed and not self.writer.artifacts(space).erase_some_loose(self.now):
            self.loosened.append(space)
        self.changes.append(Change(space, previous.revision, written, removed, previous.stamp))

    def _withdraw(self, space: Space, keys: Sequence[int]) -> None:
        """A successor holds copies of current memories only, so that erasing stays complete."""
        if space.paused_until > self.now:
            raise Unavailable("the space is switching to another model")
        if successor := self.writer.space_by_number(space.successor):
            for start in range(0, len(keys), _WITHDRAWN_AT_ONCE):
                copies = space.keys_in(successor, keys[start : start + _WITHDRAWN_AT_ONCE])
                stored = self.writer.by_keys(successor, copies, salvage=True)
                self.writer.change(successor, list(stored), ())

    def retire(self, space: Space) -> None:
        """Hides a space at once. It is erased after the transaction, in short ones."""
        self.take_revision()
        self.retire_successor(space)
        space.name, space.keep_until = None, 0
        self.writer.save_space(space)
        self.retired.append(space)

    def retire_successor(self, space: Space) -> None:
        """The caller saves the space."""
        if space.successor and (successor := self.writer.space_by_number(space.successor)):
            self.retire(successor)
        space.successor = space.paused_until = 0


class Ledger:
    def __init__(self, store: Store, follower: Follower | None, quota: Quota | None = None) -> None:
        """Outside a server there is no follower. Servers find such writes in the store."""
        self._store = store
        self._follower = follower
        self._quota = quota
        self.bell = Bell()
        # A crash may have come between an erasure and its scrub.
        self._unscrubbed = True

    def once(
        self, caller: Caller, claim: Claim | None, kind: type[R], work: Callable[[Entry], R]
    ) -> R:
        """Does the work, unless the claim shows that it was done before."""

        def claimed(entry: Entry) -> R:
            caller.check()
            if claim and (earlier := claim.answer(entry.writer, kind)) is not None:
                return earlier
            response = work(entry)
            answer = response.SerializeToString()
            if len(answer) > limits.RESPONSE_BYTES:
                raise over_limit("the batch's list of ids", limits.RESPONSE_BYTES, "bytes")
            if claim:
                entry.writer.keep_receipt(claim.name, Receipt(claim.digest, answer), entry.now)
            if self._quota and not entry.erases:
                self._quota.check_ceiling(entry.writer)
            return response

        try:
            return self.write(caller.tenant, claimed)
        except Unavailable as failure:
            if claim:
                # The receipt makes a second try harmless.
                failure.maybe_applied = False
            raise

    def write(self, tenant: str, work: Callable[[Entry], T]) -> T:
        def entered(writer: Writer) -> tuple[Entry, T]:
            entry = Entry(writer)
            return entry, work(entry)

        entry, result = self._store.write(tenant, entered)
        if entry.changes or entry.retired:
            self.bell.ring(tenant)
        if self._follower:
            for change in entry.changes:
                self._follower.backlog.add(change)
        try:
            for space in entry.retired:
                self.erase(space)
            for space in entry.loosened:
                self.erase_loose_artifacts(space)
            if entry.erases:
                self.scrub(erased=True)
        except Failure:
            # The write itself is durable, and the janitor will finish the rest.
            pass
        return result

    def erase(self, space: Space) -> None:
        """Erases a space without a name, unless a restore is still filling it."""

        def some(writer: Writer) -> bool:
            latest = writer.space_by_number(space.number)
            if latest is None or latest.name is not None or latest.keep_until > time.time_ns():
                return True
            # No restore may publish it after this, whatever its clock says.
            latest.keep_until = 0
            writer.save_space(latest)
            return writer.erase_some(latest)

        while not self._store.write(space.tenant, some):
            pass
        self._unscrubbed = True
        if self._follower and not space.keep_until:
            self._follower.forget(space.number)

    def erase_loose_artifacts(self, space: Space) -> None:
        def some(writer: Writer) -> bool:
            return writer.artifacts(space).erase_some_loose(time.time_ns())

        while not self._store.write(space.tenant, some):
            pass
        self._unscrubbed = True

    def scrub(self, erased: bool = False) -> None:
        if erased or self._unscrubbed:
            self._unscrubbed = False
            if not self._store.scrub():
                self._unscrubbed = True
