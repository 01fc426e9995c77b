"""What filters mean, through every call that takes one."""

import json
import operator
import random
from datetime import UTC, datetime

import pytest

from memoryd.v1.memory_pb2 import Condition, Filter, Scalar
from memoryd_conformance.api import KEYWORD, at, ids, memory, put, refused, where

BIG = 2**53


def selected(api, filter):
    listed = sorted(ids(api.list(filter)))
    assert sorted(ids(api.search(vector=[1, 0], filter=filter, limit=100))) == listed
    assert sorted(ids(api.search("text", mode=KEYWORD, filter=filter, limit=100))) == listed
    assert api.count(filter) == len(listed)
    assert api.purge(filter, dry_run=True, everything=True).deleted_count == len(listed)
    return listed


def store(api, *values):
    api.upsert(*(memory(str(i), metadata=value) for i, value in enumerate(values)))


def test_scopes_match_whole_segments_and_case(api):
    paths = ["/ops", "/ops/x", "/opsec", "/OPS", "/o_s", "/x/ops"]
    api.upsert(*(memory(path, scope=path) for path in paths))
    assert selected(api, Filter(scopes=["/ops"])) == ["/ops", "/ops/x"]
    assert selected(api, Filter(scopes=["o_s/", "/x"])) == ["/o_s", "/x/ops"]
    assert selected(api, where("scope", eq="/ops")) == ["/ops"]


def test_numbers_compare_as_numbers(api):
    store(api, {"n": 3}, {"n": 20}, {"n": 100}, {"n": "50"}, {"n": True}, {"n": 1.0})
    assert selected(api, where("metadata.n", gte=20)) == ["1", "2"]
    assert selected(api, where("metadata.n", eq=1)) == ["5"]
    assert selected(api, where("metadata.n", eq=True)) == ["4"]
    assert selected(api, where("metadata.n", gt="4")) == ["3"]


def test_large_integers_compare_exactly(api):
    store(api, {"n": BIG}, {"n": BIG + 1})
    assert selected(api, where("metadata.n", eq=BIG + 1)) == ["1"]
    assert selected(api, where("metadata.n", gt=BIG)) == ["1"]
    assert selected(api, Filter(none_of=[where("metadata.n", gt=BIG)])) == ["0"]


def test_a_dotted_key_differs_from_a_path(api):
    store(api, {"a": {"b": 1}}, {"a.b": 1}, {'`"': 1}, {"a=n:1": 2, "": 1})
    assert selected(api, where("metadata.a.b", eq=1)) == ["0"]
    assert selected(api, where("metadata.`a.b`", eq=1)) == ["1"]
    assert selected(api, where('metadata.```"`', gte=1)) == ["2"]
    assert selected(api, where("metadata.``", eq=1)) == ["3"]
    assert selected(api, where("metadata.a", eq=1)) == []


def test_none_of_keeps_null_and_missing(api):
    store(api, {"n": 1}, {"n": 2}, {"n": None}, {})
    assert selected(api, Filter(none_of=[where("metadata.n", eq=1)])) == ["1", "2", "3"]
    assert selected(api, where("metadata.n", eq=None)) == ["2"]
    assert selected(api, where("metadata.n", exists=False)) == ["3"]


def test_times_compare_to_the_nanosecond_and_across_zones(api):
    noon = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()
    stamps = ["2024-03-01T12:00:00Z", "2024-03-01T14:00:00.000000001+02:00", "2024-03-01"]
    api.upsert(
        *(memory(str(i), metadata={"t": t}, create_time=at(noon, i)) for i, t in enumerate(stamps))
    )
    assert selected(api, where("metadata.t", gt=at(noon))) == ["1"]
    assert selected(api, where("metadata.t", eq=at(noon))) == ["0"]
    assert selected(api, where("create_time", gt=at(noon), lte=at(noon, 1))) == ["1"]
    assert selected(api, where("create_time", one_of=[at(noon), at(noon, 2)])) == ["0", "2"]


BAD_FILTERS = {
    "name": (where("user", eq=1), "filter.where[0].field 'user' is unknown"),
    "path": (where("metadata.a..b", eq=1), "empty key"),
    "backtick": (where("metadata.`a", eq=1), "backtick"),
    "type": (where("create_time", gt="2024"), "filter.where[0].gt must be time"),
    "order": (where("metadata.a", lt=True), "needs a number"),
    "nan": (where("metadata.a", eq=float("nan")), "NaN"),
    "value": (Filter(where=[Condition(field="id", eq=Scalar())]), "has no value"),
    "nested": (Filter(any_of=[Filter(none_of=[Filter()])]), "filter.any_of[0].none_of[0] is empty"),
    "unknown": (Filter(any_of=[Filter.FromString(b"\x0a\x02/a\xf8\x07\x01")]), "does not know"),
}


@pytest.mark.parametrize("case", BAD_FILTERS)
def test_a_bad_filter_is_refused_with_its_place(api, case):
    bad, words = BAD_FILTERS[case]
    for call in (api.list, api.count, lambda filter: api.search(vector=[1], filter=filter)):
        with refused("INVALID_FIELD", words):
            call(bad)


VALUES = [
    *(
        0,
        -0.0,
        1,
        1.0,
        1.5,
        -3,
        20,
        0.1,
        0.1 + 2e-17,
        BIG,
        BIG + 1,
        float(BIG),
        -BIG - 1,
        2**63 - 1,
    ),
    *(1e300, True, False, None, "", "1", "a", "A", "é", "\0", "x" * 300, "x" * 300 + "y"),
]
FIELDS = {
    "metadata.a": VALUES,
    "metadata.b.c": VALUES,
    "tags": ["t", "u", "T"],
    "kind": ["fact", "goal"],
    "importance": [0, 0.1, 0.5, 1],
}
SCOPES = ["/", "/a", "/a/b", "/ab", "/c"]
ORDER = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def random_row(rng):
    """For each field that is there, its values."""
    row = {name: rng.choices(values, k=rng.choice([0, 1, 1, 3])) for name, values in FIELDS.items()}
    row = {name: values for name, values in row.items() if rng.random() < 0.8}
    row["importance"] = [rng.choice(FIELDS["importance"])]
    row["kind"] = row.get("kind", [])[:1]
    row["scope"] = [rng.choice(SCOPES)]
    return {name: values for name, values in row.items() if values or name.startswith("metadata")}


def memory_of(id, row):
    data = {}
    if (values := row.get("metadata.a")) is not None:
        data["a"] = values[0] if len(values) == 1 else values
    if (values := row.get("metadata.b.c")) is not None:
        data["b"] = [{"c": value} for value in values] or {"c": []}
    single = {name: row[name][0] for name in ("kind", "importance", "scope") if name in row}
    return memory(id, metadata_json=json.dumps(data), tags=row.get("tags"), **single)


def same_type(a, b):
    return type(a) is type(b) or {type(a), type(b)} == {int, float}


def random_filter(rng, depth):
    """A filter, and a plain predicate on rows that should agree with it."""
    shape = rng.choice(["where"] * 3 + ["scopes"] + ["any_of", "none_of", "all"] * depth)
    if shape == "scopes":
        paths = rng.sample(SCOPES, rng.randint(1, 2))
        starts = tuple(path.rstrip("/") + "/" for path in paths)
        return Filter(scopes=paths), lambda row: (row["scope"][0] + "/").startswith(starts)
    if shape != "where":
        parts, tests = zip(*(random_filter(rng, depth - 1) for _ in range(2)), strict=True)
        if shape == "all":
            both = Filter(any_of=[parts[0]], none_of=[Filter(none_of=[parts[1]])])
            return both, lambda row: all(test(row) for test in tests)
        wanted = shape == "any_of"
        return Filter(**{shape: parts}), lambda row: any(test(row) for test in tests) == wanted
    name = rng.choice([*FIELDS, "metadata.a", "metadata.a"])
    test = rng.choice(["eq", "one_of", "exists", *ORDER])
    if test == "exists":
        there = rng.random() < 0.5
        return where(name, exists=there), lambda row: (name in row) == there
    pool = [v for v in FIELDS[name] if test not in ORDER or type(v) in (int, float, str)]
    operands = rng.choices(pool, k=rng.randint(0, 3) if test == "one_of" else 1)
    holds = ORDER.get(test, operator.eq)
    return where(name, **{test: operands if test == "one_of" else operands[0]}), lambda row: any(
        same_type(value, operand) and holds(value, operand)
        for value in row.get(name, ())
        for operand in operands
    )


def test_random_filters_agree_with_a_plain_predicate(api):
    rng = random.Random(1)
    rows = {}
    for _ in range(2):
        changed = {f"{rng.randrange(50):02}": random_row(rng) for _ in range(50)}
        revisions = {each.id: each.revision for each in api.list()}
        api.commit(
            *(
                put(memory_of(id, row), expected_revision=revisions.get(id, 0))
                for id, row in changed.items()
            )
        )
        rows |= changed
    sizes = set()
    for _ in range(120):
        filter, predicate = random_filter(rng, depth=2)
        expected = sorted(id for id, row in rows.items() if predicate(row))
        assert selected(api, filter) == expected, filter
        sizes.add(len(expected))
    assert len(sizes) > 20
