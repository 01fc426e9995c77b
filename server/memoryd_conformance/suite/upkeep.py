"""Policies: schemas, decay, pruning, merging and dry runs."""

import json
import math
import time

import numpy as np
import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.upkeep_service_pb2 import Policy
from memoryd_conformance.api import (
    at,
    edge,
    forget,
    ids,
    memory,
    patch,
    put,
    refused,
    revert,
    supersede,
    towards,
    where,
)
from memoryd_conformance.past import DAY, aged, days, inherit

SCHEMA = json.dumps({"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}})
STRICT = {"decay_half_life": days(10), "prune_below": 0.1, "merge_similarity": 0.95}


def importances(api):
    return {each.id: each.importance for each in api.list()}


def merges(report):
    return sorted((merge.kept_id, merge.merged_id) for merge in report.merges)


def test_a_policy_is_replaced_whole_and_belongs_to_one_space(api):
    assert api.policy() == Policy()
    api.create_space("side")
    api.set_policy(**STRICT)
    assert (api.policy(), api.policy("side")) == (Policy(**STRICT), Policy())
    api.set_policy(prune_below=0.2)
    api.upsert(memory("own vectors are still welcome"))
    assert api.policy() == Policy(prune_below=0.2)
    api.drop_space("default")
    assert api.policy() == Policy()
    for call in (api.policy, api.set_policy, api.run_upkeep):
        with refused("SPACE_NOT_FOUND", code="NOT_FOUND"):
            call(space="unknown")


@pytest.mark.parametrize(
    "policy",
    [
        {"metadata_schema_json": "{"},
        {"metadata_schema_json": '{"type": "whole number"}'},
        {"metadata_schema_json": '{"$ref": "urn:another-document"}'},
        {"decay_half_life": days(0)},
        {"decay_half_life": days(-1)},
        {"prune_below": 1.5},
        {"prune_below": math.nan},
        {"prune_age": days(-1)},
        {"merge_similarity": 0.5},
        {"merge_similarity": math.nan},
    ],
    ids=str,
)
def test_a_bad_policy_leaves_the_old_one(api, policy):
    api.set_policy(prune_below=0.2)
    with api.unchanged(), refused("INVALID_FIELD", *policy):
        api.set_policy(**policy)


def test_metadata_must_meet_the_schema_whenever_it_is_written(api):
    api.upsert(memory("older", metadata={"n": "one"}), memory("a"))
    api.set_policy(metadata_schema_json=SCHEMA)
    api.upsert(memory("a", metadata={"n": 1}))
    for mutation in (
        put(memory("b", metadata={"n": "one"})),
        put(memory("b")),
        patch("a", metadata_json='{"n": null}'),
        supersede("a", memory("b", metadata={"n": 1.5})),
        revert("a", 1),
    ):
        with api.unchanged(), refused("SCHEMA_VIOLATION", "mutations[0]"):
            api.commit(mutation)
    api.commit(patch("a", metadata_json='{"more": true}'), forget("older"))
    response = api.upsert(memory("bad"), memory("good", metadata={"n": 2}), skip_invalid=True)
    assert (response.ids, [r.index for r in response.rejections]) == (["", "good"], [0])


def test_without_a_policy_upkeep_does_nothing(api):
    inherit(api, aged("a", 900, importance=0), aged("twin", 900, importance=0.01))
    with api.unchanged():
        report = api.run_upkeep()
    assert (report.decayed_count, report.pruned_ids, merges(report)) == (0, [], [])


@pytest.mark.parametrize("passes", [1, 5])
def test_decay_depends_on_the_time_since_the_last_use_and_not_on_how_often_it_runs(api, passes):
    ten_days_ago = at(time.time() - 10 * DAY)
    inherit(
        api,
        aged("one", 10, importance=0.8),
        aged("three", 30, importance=0.8),
        aged("touched", 30, importance=0.8, usage={"access_time": ten_days_ago}),
        aged("rewritten", 10, importance=0.8, create_time=at(1)),
        aged("pinned", 30, importance=0.8, pinned=True),
        aged("identity", 30, importance=0.8, kind="identity"),
    )
    api.set_policy(decay_half_life=days(10))
    reports = [api.run_upkeep() for _ in range(passes)]
    assert (reports[0].checked_count, reports[0].decayed_count) == (6, 4)
    expected = {
        "one": 0.4,
        "three": 0.1,
        "touched": 0.4,
        "rewritten": 0.4,
        "pinned": 0.8,
        "identity": 0.8,
    }
    assert importances(api) == pytest.approx(expected, rel=1e-3)
    assert ids(api.search(vector=[1, 0], filter=where("importance", lt=0.2))) == ["three"]
    assert ids(api.list(order=pb.LIST_ORDER_IMPORTANCE))[-1] == "three"


def test_decay_is_no_change_and_a_touch_or_a_write_undoes_it(api):
    inherit(api, *(aged(id, 10, importance=0.8) for id in ("touched", "patched", "set", "left")))
    api.set_policy(decay_half_life=days(10))
    with api.watch() as watch:
        api.run_upkeep()
        (left,) = api.get("left")
        assert (left.version, left.usage.undecayed_importance) == (1, 0.8)
        api.touch("touched")
        response = api.commit(patch("patched", content="new"), patch("set", importance=0.6))
        assert watch.story(response.revision) == [["put patched", "put set"]]
    api.run_upkeep()
    expected = {"touched": 0.8, "patched": 0.8, "set": 0.6, "left": 0.4}
    assert importances(api) == pytest.approx(expected, rel=1e-3)
    assert api.versions("patched")[1].importance == 0.8


def test_pruning_erases_only_what_is_both_old_and_unimportant(api):
    inherit(
        api,
        aged("pruned", 31, importance=0.09),
        aged("young", 29, importance=0.09),
        aged("enough", 31, importance=0.1),
        aged("pinned", 31, importance=0, pinned=True),
        aged("identity", 31, importance=0, kind="identity"),
    )
    api.link(edge("young", "pruned"))
    api.upload("file", memory_id="pruned")
    api.set_policy(prune_below=0.1)
    with api.watch() as watch:
        assert api.run_upkeep().pruned_ids == ["pruned"]
        assert watch.story(api.revision()) == [["deleted pruned"]]
    assert api.edges() == api.artifacts() == []
    api.set_policy(prune_below=0.1, prune_age=days(7))
    assert api.run_upkeep().pruned_ids == ["young"]
    assert ids(api.search(vector=[1, 0])) == ["enough", "pinned", "identity"]


def test_the_more_important_duplicate_supersedes_the_other_and_takes_its_edges(api):
    api.upsert(
        memory("minor", importance=0.3),
        memory("major", vector=towards(10), importance=0.9),
        memory("x", vector=towards(35)),
        memory("y", vector=towards(180)),
    )
    api.link(edge("minor", "x", "part_of", 0.5), edge("y", "minor"), edge("minor", "major"))
    api.set_policy(merge_similarity=0.95)
    (merge,) = api.run_upkeep().merges
    assert (merge.kept_id, merge.merged_id) == ("major", "minor")
    assert merge.similarity == pytest.approx(math.cos(math.radians(10)), abs=1e-5)
    assert ids(api.search(vector=[1, 0])) == ["major", "x", "y"]
    assert api.get("minor")[0].superseded_by == "major"
    assert api.edges() == [
        edge("major", "x", "part_of", 0.5),
        edge("major", "minor", "updates"),
        edge("y", "major"),
    ]
    assert not api.run_upkeep().merges


def test_merging_spares_other_scopes_and_exempt_or_hidden_memories(api):
    api.upsert(
        *(memory(scope, scope=scope) for scope in ("/", "/a", "/a/b")),
        memory("pinned", scope="/exempt", pinned=True, importance=0.1),
        memory("identity", scope="/exempt", kind="identity"),
        memory("forgotten", scope="/hidden", forgotten=True, importance=1),
        memory("shown", scope="/hidden"),
        memory("kept", scope="/mixed", pinned=True, importance=0.9),
        memory("merged", scope="/mixed"),
    )
    api.set_policy(merge_similarity=0.95)
    assert merges(api.run_upkeep()) == [("kept", "merged")]


def test_nothing_is_merged_into_a_memory_that_is_merged_away(api):
    """The ends of this chain are not alike, so the last must not vanish with the middle."""
    api.upsert(*(memory(str(n), vector=towards(15 * n), importance=0.9 - n / 10) for n in range(3)))
    api.set_policy(merge_similarity=0.95)
    assert merges(api.run_upkeep()) == [("0", "1")]


def test_a_dry_run_shows_what_a_pass_then_does(api):
    inherit(
        api,
        aged("faded", 40, importance=0.9),
        aged("major", 1, importance=0.7),
        aged("minor", 1, importance=0.6),
        aged("lasting", 1, importance=0.9, vector=[0, 1]),
    )
    with api.unchanged():
        tried = api.run_upkeep(dry_run=True, policy=STRICT)
        next_year = api.run_upkeep(dry_run=True, policy=STRICT, time=at(time.time() + 365 * DAY))
        for fields in ({"policy": STRICT}, {"time": at(5e9)}):
            with refused("INVALID_FIELD", "dry"):
                api.run_upkeep(**fields)
    assert (tried.pruned_ids, merges(tried)) == (["faded"], [("major", "minor")])
    assert (len(next_year.pruned_ids), merges(next_year)) == (4, [])
    api.set_policy(**STRICT)
    with api.unchanged():
        assert api.run_upkeep(dry_run=True) == tried
    assert api.run_upkeep() == tried


def test_upkeep_reaches_every_memory(api):
    """More than any batch inside the server, with duplicates that arrived far apart."""
    total = 2600
    vectors = np.random.default_rng(1).normal(size=(total, 48))
    vectors[-20:] = vectors[1:40:2] * 2
    inherit(
        api,
        *(
            aged(str(n), 10 if n % 100 else 90, vector=vectors[n], importance=0.8 - n / 10**4)
            for n in range(total)
        ),
    )
    api.set_policy(**STRICT)
    report = api.run_upkeep()
    assert report.checked_count == total
    assert sorted(map(int, report.pruned_ids)) == list(range(0, total, 100))
    assert merges(report) == sorted((str(1 + 2 * n), str(total - 20 + n)) for n in range(20))
    assert api.count(where("importance", gt=0.41)) <= len(report.merges)


def test_nothing_is_merged_into_a_memory_that_expires_sooner(api):
    soon, late = at(time.time() + DAY), at(time.time() + 9 * DAY)
    api.upsert(
        memory("brief", importance=0.9, expire_time=soon, pinned=True),
        memory("lasting", importance=0.5),
        memory("lasting too", importance=0.4),
        memory("minor", scope="/other", importance=0.1, ttl=days(1)),
        memory("major", scope="/other"),
        memory("soon", scope="/both", importance=0.9, expire_time=soon),
        memory("late", scope="/both", expire_time=late),
    )
    api.set_policy(merge_similarity=0.95)
    assert merges(api.run_upkeep()) == [("lasting", "lasting too"), ("major", "minor")]
    api.delete("lasting")
    assert set(ids(api.search(vector=[1, 0]))) == {"brief", "lasting too", "major", "soon", "late"}
