"""A space's policy, and the schema in it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs

from memoryd.v1 import error_pb2
from memoryd.v1.upkeep_service_pb2 import Policy
from memoryd_server import limits
from memoryd_server.errors import Failure, check_count, invalid, quoted
from memoryd_server.model import metadata, schema_cost
from memoryd_server.model.memories import check_name

# Below this, memories are alike rather than the same, and hashing would miss too many pairs.
LEAST_MERGE_SIMILARITY = 0.9

# Finding the first violation gathers them all, for every subschema and value.
_MOST_EXPLAINED_WORK = 256 * limits.KIB


def check(policy: Policy) -> None:
    if policy.metadata_schema_json:
        check_name(schema_cost.FIELD, policy.metadata_schema_json, limits.SCHEMA_BYTES)
        metadata.check(policy.metadata_schema_json, schema_cost.FIELD)
        _validator(policy.metadata_schema_json)
    if policy.HasField("decay_half_life") and policy.decay_half_life.ToNanoseconds() <= 0:
        raise invalid("policy.decay_half_life", "must be positive")
    if policy.prune_age.ToNanoseconds() < 0:
        raise invalid("policy.prune_age", "must not be negative")
    if not 0 <= policy.prune_below <= 1:
        raise invalid("policy.prune_below", "must be from 0 to 1")
    if policy.HasField("merge_similarity") and not (
        LEAST_MERGE_SIMILARITY <= policy.merge_similarity <= 1
    ):
        raise invalid("policy.merge_similarity", f"must be from {LEAST_MERGE_SIMILARITY} to 1")


def schema_check(stored_policy: bytes) -> Callable[[str], None] | None:
    """A check of a memory's metadata_json, if the policy has a schema."""
    schema = Policy.FromString(stored_policy).metadata_schema_json if stored_policy else ""
    if not schema:
        return None
    weight, validator = _validator(schema)
    work = f"the length of metadata_json, times the schema's weight of {weight:,},"

    def check_metadata(text: str) -> None:
        check_count(work, weight * len(text), limits.SCHEMA_WORK, "tests")
        value = metadata.parse(text or "{}")
        if validator.is_valid(value):
            return
        message = "metadata does not meet the space's schema"
        if weight * len(text) <= _MOST_EXPLAINED_WORK:
            error = next(validator.iter_errors(value))
            place = ".".join(map(str, ("metadata", *error.instance_path)))
            message = f"{quoted(place)} does not meet the space's schema: {error.message[:120]!r}"
        raise Failure(error_pb2.ERROR_REASON_SCHEMA_VIOLATION, message)

    return check_metadata


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError("a schema may refer to no other document")


@lru_cache(maxsize=64)
def _validator(schema: str) -> tuple[int, Any]:
    weight = schema_cost.weigh(metadata.parse(schema))
    try:
        # Patterns run in linear time, and messages hold no value: receipts keep them.
        return weight, jsonschema_rs.validator_for(
            metadata.parse(schema),
            retriever=_never_fetch,
            pattern_options=schema_cost.pattern_options(),
            mask="the value",
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise invalid(schema_cost.FIELD, f"is not a usable schema: {cause!r}") from None
