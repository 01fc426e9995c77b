"""Sends changes to the centre.

Each change is a request of its own. A batch's payload would alter when one of its memories was
written again, and the centre could then not tell which of the others it already had.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from memoryd import errors
from memoryd.blocking import Client
from memoryd.errors import MemorydError
from memoryd.memories import Memory, decode_memory
from memoryd_server.local.shard import DELETED, Change
from memoryd_server.model.records import DEFAULT_SPACE

log = logging.getLogger("memoryd")

# These say nothing about the change or the read that met them.
OUTAGES = (
    errors.UnavailableError,
    errors.DeadlineExceededError,
    errors.UnauthenticatedError,
    errors.ResourceExhaustedError,
    errors.DataLossError,
)

# Hides the round trip, and lets the centre sync many commits together.
_IN_FLIGHT = 16


@dataclass
class Outcome:
    """Changes that are in neither list were stopped by the outage."""

    acknowledged: list[Change] = field(default_factory=list)
    refused: list[tuple[Change, MemorydError]] = field(default_factory=list)
    outage: MemorydError | None = None


def deliver(centre: Client, changes: Sequence[Change]) -> Outcome:
    outcome = Outcome()

    def send_in_order(lane: Sequence[Change]) -> None:
        for change in lane:
            if outcome.outage:
                return
            try:
                _send(centre, change)
                outcome.acknowledged.append(change)
            except OUTAGES as error:
                outcome.outage = error
            except MemorydError as error:
                outcome.refused.append((change, error))

    # The order of arrival matters only within a thread.
    lanes: dict[str | int, list[Change]] = defaultdict(list)
    for change in changes[1:]:
        lanes[change.record.memory.thread or change.record.key].append(change)
    # The first goes alone, so that a centre which is down costs one call.
    send_in_order(changes[:1])
    if not outcome.outage:
        with ThreadPoolExecutor(_IN_FLIGHT, "memoryd-flush") as pool:
            list(pool.map(send_in_order, lanes.values()))
    return outcome


def revoke(centre: Client, request_id: str) -> None:
    """Uses up the id, so that the centre has either applied its request already or never will."""
    try:
        # Ids are the tenant's. This space always exists, and a delete passes a full quota.
        centre.with_options(space=DEFAULT_SPACE).delete([], request_id=request_id)
    except OUTAGES:
        raise
    except MemorydError:
        # The request has landed, or the centre refuses this caller's deletes.
        pass


def without_computed_vectors(memory: Memory) -> Memory:
    """The shard and the centre each embed with their own model."""
    if memory.vector_model:
        memory.vector, memory.extra_vectors = None, []
        memory.vector_model = memory.vector_digest = ""
    return memory


def _send(centre: Client, change: Change) -> None:
    stored = change.record.memory
    if stored.updated_by:
        centre = centre.with_options(user=stored.updated_by)
    try:
        if change.space == DELETED:
            centre.delete(stored.id, request_id=change.request_id)
        else:
            memory = without_computed_vectors(decode_memory(stored, not stored.vector_model))
            mutations = change.update.mutations(memory) if change.update else [memory]
            centre.commit(mutations, request_id=change.request_id)
    except MemorydError as error:
        if error.reason == "MEMORY_NOT_FOUND":
            log.warning("the update of %r is dropped: the centre has erased that memory", stored.id)
        # With no space there is nothing to delete. A known id is this change's own, as another
        # version of the client encoded it.
        elif error.reason not in ("SPACE_NOT_FOUND", "REQUEST_ID_REUSED"):
            raise
