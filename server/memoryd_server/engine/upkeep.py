"""A space's policy, and the passes that carry it out."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from memoryd.v1 import error_pb2
from memoryd.v1 import upkeep_service_pb2 as pb
from memoryd_server.analysis.dates import DAY
from memoryd_server.engine import changes, merging
from memoryd_server.engine.follower import current, first_batch
from memoryd_server.engine.ledger import Claim, Entry, Ledger
from memoryd_server.engine.merging import Merging
from memoryd_server.engine.names import find_space
from memoryd_server.engine.spaces import existing
from memoryd_server.errors import Failure, invalid
from memoryd_server.model import policies, times, usage
from memoryd_server.model.callers import Caller
from memoryd_server.model.messages import refuse_unknown_fields
from memoryd_server.model.records import Record, Space
from memoryd_server.ports.store import Store

_ROWS_AT_ONCE = 1000
_DEFAULT_PRUNE_AGE = 30 * DAY
# Decay is written once it has come to this much, so that a pass rewrites few memories.
_LEAST_DECAY = 0.005


class Upkeep:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger

    def set_policy(self, caller: Caller, request: pb.SetPolicyRequest) -> pb.SetPolicyResponse:
        claim = Claim.of(caller, request, request.request_id)
        policies.check(request.policy)

        def work(entry: Entry) -> pb.SetPolicyResponse:
            space = existing(entry, request.space)
            space.policy = request.policy.SerializeToString()
            entry.writer.save_space(space)
            return pb.SetPolicyResponse(revision=entry.take_revision())

        return self._ledger.once(caller, claim, pb.SetPolicyResponse, work)

    def policy(self, caller: Caller, request: pb.GetPolicyRequest) -> pb.GetPolicyResponse:
        with self._store.read(caller.tenant) as reader:
            space = find_space(reader, request.space)
        return pb.GetPolicyResponse(policy=pb.Policy.FromString(space.policy if space else b""))

    def run(self, tenant: str, request: pb.RunUpkeepRequest) -> Iterator[pb.RunUpkeepResponse]:
        refuse_unknown_fields("the request", request)
        for field in ("policy", "time"):
            if request.HasField(field) and not request.dry_run:
                raise invalid(field, "is only for a dry run")
        policies.check(request.policy)
        times.check("time", request.time)
        with self._store.read(tenant) as reader:
            space = find_space(reader, request.space)
        if space is None:
            yield pb.RunUpkeepResponse()
            return
        policy = (
            request.policy if request.HasField("policy") else pb.Policy.FromString(space.policy)
        )
        now = times.nanos(request.time) if request.HasField("time") else time.time_ns()
        yield from _Pass(self._store, self._ledger, space, policy, now, request.dry_run).run()


class _Pass:
    """Works in short transactions, each of which decides anew from what it reads."""

    def __init__(
        self, store: Store, ledger: Ledger, space: Space, policy: pb.Policy, now: int, dry: bool
    ) -> None:
        self._store, self._ledger, self._space = store, ledger, space
        self._policy, self._now, self._dry = policy, now, dry
        self._half_life = policy.decay_half_life.ToNanoseconds()
        age = (
            policy.prune_age.ToNanoseconds() if policy.HasField("prune_age") else _DEFAULT_PRUNE_AGE
        )
        self._prune_before = now - age

    def run(self) -> Iterator[pb.RunUpkeepResponse]:
        space, start = self._space, self._space.keys.start
        merger = None
        if self._policy.HasField("merge_similarity") and space.vector_size:
            merger = Merging(space, self._policy.merge_similarity, self._now)
        while True:
            with self._store.read(space.tenant) as reader:
                stored = reader.by_arrival(current(reader, space), start)
                records = first_batch(stored, _ROWS_AT_ONCE)
            kept, decayed, pruned = self._judge(records)
            checked = len(kept) + len(pruned)
            if pruned and not self._dry:
                pruned = self._ledger.write(space.tenant, partial(self._prune, pruned))
            if decayed and not self._dry:
                decayed = self._ledger.write(space.tenant, partial(self._decay, decayed))
            if merger:
                merger.add(kept)
            yield pb.RunUpkeepResponse(
                checked_count=checked,
                decayed_count=len(decayed),
                pruned_ids=[record.memory.id for record in pruned],
            )
            if not records or (start := records[-1].key + 1) >= space.next_key:
                break
        for pairs in merger.batches() if merger else ():
            assert merger
            if self._dry:
                with self._store.read(space.tenant) as reader:
                    merges = merger.confirm(reader, current(reader, space), pairs)
            else:
                merges = self._ledger.write(space.tenant, partial(self._merge, merger, pairs))
            yield pb.RunUpkeepResponse(merges=merges)

    def _judge(self, records: Sequence[Record]) -> tuple[list[Record], list[Record], list[Record]]:
        """Those to keep, those of them whose importance it has changed, and those to prune."""
        kept, decayed, pruned = [], [], []
        for record in records:
            memory = record.memory
            if times.expired(memory, self._now):
                continue
            importance = usage.decayed(memory, self._half_life, self._now)
            old = times.nanos(memory.create_time) <= self._prune_before
            if importance < self._policy.prune_below and old and not usage.exempt(memory):
                pruned.append(record)
                continue
            kept.append(record)
            if abs(importance - memory.importance) >= _LEAST_DECAY:
                usage.set_decayed(memory, importance)
                decayed.append(record)
        return kept, decayed, pruned

    def _latest(self, entry: Entry) -> Space:
        space = current(entry.writer, self._space)
        if space.policy != self._space.policy:
            raise Failure(error_pb2.ERROR_REASON_CONFLICT, "the policy changed during the pass")
        return space

    def _prune(self, records: Sequence[Record], entry: Entry) -> list[Record]:
        space, keys = self._latest(entry), [record.key for record in records]
        _, _, pruned = self._judge(list(entry.writer.by_keys(space, keys)))
        changes.erase(entry, space, [record.key for record in pruned])
        return pruned

    def _decay(self, records: Sequence[Record], entry: Entry) -> list[Record]:
        space, keys = self._latest(entry), [record.key for record in records]
        _, decayed, _ = self._judge(list(entry.writer.by_keys(space, keys)))
        changes.adjust(entry, space, decayed)
        return decayed

    def _merge(
        self, merger: Merging, pairs: Sequence[merging.Pair], entry: Entry
    ) -> list[pb.Merge]:
        space = self._latest(entry)
        if merges := merger.confirm(entry.writer, space, pairs):
            merging.carry_out(entry, space, merges)
        return merges
