"""A space's policy, and the schema in it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs

from memoryd.v1 import error_pb2
from memoryd.v1.upkeep_service_pb2 import Policy
from memoryd_server.errors import Failure, invalid, quoted
from memoryd_server.model import metadata

# Below this, memories are alike rather than the same, and hashing would miss too many pairs.
LEAST_MERGE_SIMILARITY = 0.9


def check(policy: Policy) -> None:
    if policy.metadata_schema_json:
        metadata.check(policy.metadata_schema_json, "policy.metadata_schema_json")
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
    validator = _validator(schema)

    def check_metadata(text: str) -> None:
        for error in validator.iter_errors(metadata.parse(text or "{}")):
            place = ".".join(map(str, ("metadata", *error.instance_path)))
            raise Failure(
                error_pb2.ERROR_REASON_SCHEMA_VIOLATION,
                f"{quoted(place)} does not meet the space's schema: {error.message[:120]!r}",
            )

    return check_metadata


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError("a schema may refer to no other document")


@lru_cache(maxsize=64)
def _validator(schema: str) -> Any:
    try:
        # Patterns run in linear time, and messages hold no value: receipts keep them.
        return jsonschema_rs.validator_for(
            metadata.parse(schema),
            retriever=_never_fetch,
            pattern_options=jsonschema_rs.RegexOptions(),
            mask="the value",
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise invalid("policy.metadata_schema_json", f"is not a usable schema: {cause!r}") from None
