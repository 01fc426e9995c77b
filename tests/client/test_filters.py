from datetime import UTC, datetime

import numpy as np
import pytest

from memoryd import Field, InvalidArgumentError, all_of, any_of, in_scope, none_of

MEMORIES = [
    {"id": "a", "scope": "/ops", "tags": ["x", "y"], "metadata": {"n": 3, "a.b": 1}},
    {"id": "b", "scope": "/ops/db", "tags": ["x"], "metadata": {"n": 20, "a": {"b": 1}}},
    {"id": "c", "scope": "/opsec", "kind": "fact", "metadata": {"n": 2**53 + 1, "on": True}},
    {"id": "d", "scope": "/hr", "create_time": "2020-01-01", "metadata": {"n": None, "on": 1}},
]
n = Field("metadata.n")
id = Field("id")


@pytest.mark.parametrize(
    ("expression", "as_dict", "expected"),
    [
        (in_scope("/ops"), {"scope": "/ops"}, "ab"),
        (in_scope("/ops/db", "/hr"), {"scope": ["/ops/db", "/hr"]}, "bd"),
        (Field("tags") == "x", {"tags": "x"}, "ab"),
        (Field("tags").all_of(["x", "y"]), {"tags": {"all_of": ["x", "y"]}}, "a"),
        ((n > 3) & (n <= np.int64(20)), {"metadata.n": {"gt": 3, "lte": 20}}, "b"),
        (n > 2**53, {"metadata.n": {"gt": 2**53}}, "c"),
        (n != 3, {"metadata.n": {"ne": 3}}, "bcd"),
        (n.one_of([3, 20]), {"metadata.n": {"one_of": [3, 20]}}, "ab"),
        (n.one_of([]), {"metadata.n": {"one_of": []}}, ""),
        (n.is_null(), {"metadata.n": {"is_null": True}}, "d"),
        (Field("metadata.on").one_of([True]), {"metadata.on": True}, "c"),
        (Field("kind").exists(), {"kind": {"exists": True}}, "c"),
        (Field("metadata")["a.b"] == 1, {"metadata.`a.b`": 1}, "a"),
        (
            Field("create_time") < datetime(2021, 1, 1, tzinfo=UTC),
            {"create_time": {"lt": "2021-01-01"}},
            "d",
        ),
        ((n == 3) | in_scope("/hr"), {"any_of": [{"metadata.n": 3}, {"scope": "/hr"}]}, "ad"),
        (~in_scope("/ops"), {"none_of": [{"scope": "/ops"}]}, "cd"),
        (
            in_scope("/ops") & in_scope("/ops/db", "/hr"),
            {"scope": "/ops", "all_of": [{"scope": ["/ops/db", "/hr"]}]},
            "b",
        ),
        (
            ((id == "a") | (id == "b")) & ((id == "b") | (id == "c")),
            {"all_of": [{"any_of": [{"id": each} for each in ids]} for ids in ("ab", "bc")]},
            "b",
        ),
    ],
)
def test_expressions_and_dicts_select_the_same_memories(client, expression, as_dict, expected):
    client.commit(MEMORIES)
    for filter in (expression, as_dict):
        assert "".join(sorted(memory.id for memory in client.list(filter))) == expected


@pytest.mark.parametrize(
    "mistake",
    [
        {"scope": []},
        {"scope": None},
        {"scope": ""},
        {"scope": ["/ops", None]},
        {"tags": None},
        {"tags": []},
        {"tags": ["x", "y"]},
        {"tags": {}},
        {"tags": {"all_of": []}},
        {"tags": {"one_of": "xy"}},
        {"tags": {"ne": None}},
        {"kind": {"exists": None}},
        {"kind": {"is_null": False}},
        {"metadata": {"n": 3}},
        {"any_of": []},
        {"all_of": [None]},
        {"any_of": [{}]},
        {"none_of": []},
        {"none_of": [{"id": {"one_of": []}}]},
        {None: 1},
        [],
        "",
        False,
    ],
)
def test_a_mistake_in_a_filter_is_refused_and_erases_nothing(client, mistake):
    client.commit(MEMORIES)
    with pytest.raises(InvalidArgumentError):
        client.purge(mistake, everything=True)
    assert client.count() == len(MEMORIES)


@pytest.mark.parametrize("combine", [all_of, any_of, none_of, in_scope])
def test_combining_nothing_is_refused(combine):
    with pytest.raises(InvalidArgumentError):
        combine()


def test_python_operators_that_would_drop_half_a_filter_are_refused():
    with pytest.raises(TypeError, match="combine filters with &"):
        _ = in_scope("/ops") and n == 3
    with pytest.raises(TypeError, match="combine filters with &"):
        _ = 1 < n < 5
