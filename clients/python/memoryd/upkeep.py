"""The calls that set a space's policy, and apply it."""

import json
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from memoryd.arguments import as_record, build, new_request_id
from memoryd.connection import Calls
from memoryd.memories import encode_object
from memoryd.times import encode_duration, encode_time
from memoryd.v1 import upkeep_service_pb2 as pb


@dataclass(slots=True, kw_only=True)
class Policy:
    """A space's rules. None turns one off. upkeep_service.proto describes each."""

    metadata_schema: Mapping[str, Any] | None = None
    decay_half_life: timedelta | str | None = None
    prune_below: float | None = None
    prune_age: timedelta | str | None = None
    merge_similarity: float | None = None


@dataclass(slots=True)
class Merge:
    """Two near duplicates, of which the kept one supersedes the other."""

    kept_id: str
    merged_id: str
    similarity: float


@dataclass(slots=True)
class Upkeep:
    """What a pass did, or would do in a dry run."""

    checked_count: int = 0
    decayed_count: int = 0
    pruned_ids: list[str] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)


PolicyLike = Policy | Mapping[str, Any]


class UpkeepCalls(Calls):
    async def policy(self) -> Policy:
        """The space's policy, which is empty until one is set."""
        request = build(pb.GetPolicyRequest, space=self._space)
        [response] = await self._connection.call("GetPolicy", request)
        return _decode_policy(response.policy)

    async def set_policy(self, policy: PolicyLike) -> int:
        """Replaces the whole policy, and returns the new revision."""
        request = build(
            pb.SetPolicyRequest,
            space=self._space,
            policy=_encode_policy(policy),
            request_id=new_request_id(),
        )
        [response] = await self._connection.call("SetPolicy", request)
        return int(response.revision)

    async def upkeep(
        self,
        *,
        dry_run: bool = False,
        policy: PolicyLike | None = None,
        time: datetime | str | None = None,
        timeout: float | None = None,
    ) -> Upkeep:
        """Applies the policy now. A dry run may try another `policy`, or another `time`.

        The server's work grows with the space, so only this `timeout` bounds the waits.
        """
        request = build(
            pb.RunUpkeepRequest,
            space=self._space,
            dry_run=dry_run,
            policy=None if policy is None else _encode_policy(policy),
        )
        if time is not None:
            encode_time("time", time, request.time)
        connection = replace(self._connection, timeout=timeout)
        parts = connection.responses("UpkeepService/RunUpkeep", pb.RunUpkeepResponse, request)
        total = Upkeep()
        async with aclosing(parts):
            async for part in parts:
                total.checked_count += part.checked_count
                total.decayed_count += part.decayed_count
                total.pruned_ids += part.pruned_ids
                total.merges += (Merge(m.kept_id, m.merged_id, m.similarity) for m in part.merges)
        return total


def _encode_policy(policy: PolicyLike) -> pb.Policy:
    policy = as_record("policy", Policy, policy)
    return build(
        pb.Policy,
        metadata_schema_json=encode_object("metadata_schema", policy.metadata_schema),
        decay_half_life=encode_duration("decay_half_life", policy.decay_half_life),
        prune_below=policy.prune_below,
        prune_age=encode_duration("prune_age", policy.prune_age),
        merge_similarity=policy.merge_similarity,
    )


def _decode_policy(message: pb.Policy) -> Policy:
    has = message.HasField
    return Policy(
        metadata_schema=json.loads(message.metadata_schema_json or "null"),
        decay_half_life=message.decay_half_life.ToTimedelta() if has("decay_half_life") else None,
        prune_below=message.prune_below if has("prune_below") else None,
        prune_age=message.prune_age.ToTimedelta() if has("prune_age") else None,
        merge_similarity=message.merge_similarity if has("merge_similarity") else None,
    )
