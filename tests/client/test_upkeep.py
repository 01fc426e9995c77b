from datetime import UTC, datetime, timedelta

import pytest

from memoryd import InvalidArgumentError, Link, Memory, Policy


def test_touches_are_counted_and_order_a_listing(client):
    client.commit(Memory("text", id=id, importance=n / 4) for n, id in enumerate("abc"))
    assert client.touch(["b", "unknown"]) == client.touch("a") == 1
    assert client.get("a").usage.access_count == 1
    assert [memory.id for memory in client.list(order="access_time")] == ["a", "b", "c"]
    assert [memory.id for memory in client.list(order="importance")] == ["c", "b", "a"]


def test_feedback_is_kept_and_credits_the_whole(client):
    client.commit([Memory("a", id="step"), Memory("b", id="plan"), Link("step", "plan", "part_of")])
    client.with_options(user="ana").feedback("step", False, note="stale")
    credited = client.feedback("step", True, score=0.5, rater="ben")
    assert credited.credited_ids == ["plan"]
    assert credited.usage == client.get("step").usage
    assert (credited.usage.success_count, credited.usage.failure_count) == (1, 1)
    given = [(f.success, f.score, f.rater, f.note) for f in client.list_feedback("step")]
    assert given == [(True, 0.5, "ben", ""), (False, 0, "ana", "stale")]


def test_a_policy_is_read_as_set_and_its_schema_holds(client):
    assert client.policy() == Policy()
    policy = Policy(
        metadata_schema={"required": ["owner"]},
        decay_half_life=timedelta(days=7),
        prune_below=0.1,
        prune_age=timedelta(days=1),
        merge_similarity=0.95,
    )
    client.set_policy(policy)
    assert client.policy() == policy
    with pytest.raises(InvalidArgumentError) as raised:
        client.add("text", metadata={"team": "ops"})
    assert raised.value.reason == "SCHEMA_VIOLATION"


def test_a_dry_run_shows_what_upkeep_then_does(client):
    client.add(id="faint", vector=[0, 1], importance=0.05, create_time="2020-01-01")
    client.add(id="kept", vector=[1, 0], importance=0.9)
    client.add(id="twin", vector=[1, 0.01])
    policy = {"prune_below": 0.1, "merge_similarity": 0.95}
    trial = client.upkeep(dry_run=True, policy=policy)
    assert (trial.checked_count, trial.pruned_ids, client.count()) == (3, ["faint"], 3)
    assert [(merge.kept_id, merge.merged_id) for merge in trial.merges] == [("kept", "twin")]
    client.set_policy(policy)
    assert client.upkeep() == trial
    assert (client.get("faint"), client.get("twin").superseded_by) == (None, "kept")


def test_a_dry_run_looks_ahead_in_time(client):
    client.commit([Memory("text", id="a"), Memory("text", id="b", pinned=True)])
    client.set_policy(Policy(decay_half_life="30d", prune_below=0.1))
    next_year = datetime.now(UTC) + timedelta(days=365)
    assert client.upkeep(dry_run=True, time=next_year).pruned_ids == ["a"]
