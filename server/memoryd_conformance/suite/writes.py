"""Upsert, Commit, Delete and Purge."""

import json
import math
import time

import pytest

from memoryd.v1 import error_pb2
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Condition, Filter, Memory, Vector
from memoryd_conformance.api import (
    KEYWORD,
    VECTOR,
    at,
    delete,
    ids,
    memory,
    outcome,
    patch,
    put,
    refused,
    revert,
    text,
    where,
)
from memoryd_conformance.threads import together

UNKNOWN_FIELD = b"\xf8\x07\x01"


def test_a_write_gets_defaults(api):
    start = time.time_ns()
    response = api.upsert(
        memory(scope="a//b/", kind="goal", revision=99, update_time=at(5)), memory()
    )
    goal, plain = api.get(*response.ids)
    assert (goal.scope, goal.importance, goal.revision) == ("/a/b", 0.9, 1)
    assert (plain.scope, plain.importance) == ("/", 0.5)
    assert goal.create_time == goal.update_time
    assert start <= goal.create_time.ToNanoseconds() <= time.time_ns()


def test_replacing_keeps_the_first_create_time_and_nothing_else(api):
    api.upsert(memory("a", "old", tags=["t"], create_time=at(7)))
    api.upsert(memory("a", "new"))
    (read,) = api.list()
    assert (read.content, read.tags, read.create_time, read.revision) == ("new", [], at(7), 2)
    assert api.search("old", mode=KEYWORD) == api.tags() == []


def test_the_same_new_id_twice_is_one_memory(api):
    assert api.upsert(memory("a", "first"), memory("a", "last")).ids == ["a", "a"]
    together(lambda n: api.upsert(memory("b", f"writer {n}")), range(6))
    assert sorted(ids(api.list())) == sorted(ids(api.search(vector=[1, 0]))) == ["a", "b"]
    assert api.get("a")[0].content == "last"


def test_a_stream_is_acknowledged_batch_by_batch_and_stops_at_a_bad_one(api):
    batches = [[memory("a")], [memory("b", importance=-1)], [memory("c")]]
    stream = api.stream(pb.UpsertRequest(memories=b, request_id=b[0].id) for b in batches)
    assert next(stream) == pb.UpsertResponse(ids=["a"], revision=1, request_id="a")
    with refused("INVALID_FIELD", "memories[0] (id 'b'): importance"):
        next(stream)
    assert ids(api.list()) == ["a"]


def test_an_error_counts_from_the_batchs_first_index(api):
    with refused("INVALID_FIELD", "memories[701] (id 'b'): importance"):
        api.upsert(memory("a"), memory("b", importance=-1), first_index=700)


def test_a_later_batch_meets_the_space_that_an_earlier_one_made(api):
    batches = [[memory("a")], [text("b", "no vector")], [memory("c", vector=[1, 2, 3])]]
    with refused("VECTOR_SIZE_MISMATCH"):
        list(api.stream(pb.UpsertRequest(memories=batch) for batch in batches))
    assert [(m.id, m.vector) for m in api.get("a", "b", "c", with_vectors=True)] == [
        ("a", [1, 0]),
        ("b", []),
    ]


def test_skip_invalid_stores_the_rest_and_says_why(api):
    response = api.upsert(
        memory("a", vector=[math.nan] * 3),
        memory("b"),
        memory("c", metadata_json='{"half": "\\ud800"}'),
        memory("d", vector=[1, 2, 3]),
        memory("e", "nul\0"),
        skip_invalid=True,
    )
    assert response.ids == ["", "b", "", "", "e"]
    assert [(r.index, r.reason) for r in response.rejections] == [
        (0, error_pb2.ERROR_REASON_INVALID_FIELD),
        (2, error_pb2.ERROR_REASON_INVALID_FIELD),
        (3, error_pb2.ERROR_REASON_VECTOR_SIZE_MISMATCH),
    ]
    assert sorted(ids(api.list())) == ["b", "e"]


BAD_MEMORIES = {
    "nan": (memory("a", vector=[1, math.nan]), "INVALID_FIELD", "(id 'a'): vector holds NaN"),
    "infinity": (memory("a", vector=[-math.inf, 1]), "INVALID_FIELD", "infinity"),
    "size": (
        memory("a", vector=[1, 2, 3]),
        "VECTOR_SIZE_MISMATCH",
        "(id 'a'): vector has 3 numbers, but the space's vectors have 2",
    ),
    "extra size": (memory("a", extra_vectors=[Vector()]), "VECTOR_SIZE_MISMATCH", "extra_vectors"),
    "extra alone": (
        text("a", "x", extra_vectors=[Vector(values=[1, 0])]),
        "INVALID_FIELD",
        "extra",
    ),
    "empty": (Memory(id="a"), "INVALID_FIELD", "content"),
    "importance": (memory("a", importance=math.nan), "INVALID_FIELD", "importance"),
    "json": (memory("a", metadata_json='{"a": NaN}'), "INVALID_FIELD", "metadata_json"),
    "array": (memory("a", metadata_json="[1]"), "INVALID_FIELD", "JSON object"),
    "deep": (memory("a", metadata_json='{"a":' * 33 + "1" + "}" * 33), "LIMIT_EXCEEDED", "32"),
    "very deep": (memory("a", metadata_json='{"a":' * 100_000), "LIMIT_EXCEEDED", "levels"),
    "milliseconds": (memory("a", create_time=at(1.7e12)), "INVALID_FIELD", "create_time"),
    "nanos": (memory("a", expire_time=at(1, -1)), "INVALID_FIELD", "expire_time"),
    "tag": (memory("a", tags=[""]), "INVALID_FIELD", "tags"),
    "long id": (memory("é" * 50_000), "LIMIT_EXCEEDED", "id is over"),
    "long content": (memory("a", "x" * (2**20 + 1)), "LIMIT_EXCEEDED", "content"),
    "deep scope": (memory("a", scope="/a" * 33), "LIMIT_EXCEEDED", "scope"),
    "unknown": (Memory.FromString(b"\x12\x01x" + UNKNOWN_FIELD), "INVALID_FIELD", "not know"),
}


@pytest.mark.parametrize("case", BAD_MEMORIES)
def test_a_bad_memory_is_refused_and_changes_nothing(api, case):
    bad, reason, words = BAD_MEMORIES[case]
    api.upsert(memory("a", "old"))
    before = api.list(with_vectors=True)
    with refused(reason, words):
        api.upsert(memory("b"), bad)
    with refused(reason, words):
        api.commit(delete("a"), put(bad))
    assert api.list(with_vectors=True) == before


def test_a_refused_first_write_creates_no_space(api):
    with refused("VECTOR_SIZE_MISMATCH"):
        api.upsert(memory("a"), memory("b", vector=[1]), space="new")
    api.upsert(space="new")
    assert [space.name for space in api.spaces()] == ["default"]


def test_mutations_see_the_ones_before_them(api):
    api.upsert(memory("a", "one", create_time=at(5)))
    response = api.commit(
        put(memory("b", "two")),
        patch("b", tags=["t"]),
        delete("a"),
        put(memory("a", "three")),
        put(memory("c")),
        delete("c"),
    )
    assert (response.ids, response.revision) == (list("bbaacc"), 2)
    a, b = api.get("a", "b", "c")
    assert (a.content, b.content, b.tags) == ("three", "two", ["t"])
    assert a.create_time != at(5)
    assert sorted(ids(api.search(vector=[1, 0]))) == ["a", "b"]


def test_expected_revision_lets_one_of_many_writers_win(api):
    def attempt(expected):
        return outcome(lambda: api.commit(put(memory("a"), expected_revision=expected)).revision)

    assert sorted(map(str, together(attempt, [0] * 4))) == ["1", *["ABORTED"] * 3]
    assert sorted(map(str, together(attempt, [1] * 4))) == ["2", *["ABORTED"] * 3]
    with refused("REVISION_MISMATCH", "revision 2", code="ABORTED"):
        api.commit(put(memory("b")), delete("a", expected_revision=1))
    assert ids(api.list()) == ["a"]


def test_patching_content_keeps_the_rest_and_moves_vector_and_keywords(api):
    fields = {"tags": ["t"], "metadata": {"k": 1}, "create_time": at(9), "kind": "goal"}
    api.upsert(text("a", "the cat sleeps", **fields), text("b", "rain is forecast"))
    (before,) = api.get("a")
    api.commit(patch("a", content="stock markets fell"))
    (after,) = api.get("a")
    for field in ("tags", "metadata_json", "create_time", "importance"):
        assert getattr(after, field) == getattr(before, field)
    assert api.search("cat", mode=KEYWORD) == []
    assert ids(api.search("markets", mode=KEYWORD)) == ["a"]
    assert api.search("stock markets fell", mode=VECTOR)[0].similarity == pytest.approx(1, abs=1e-5)


def test_a_metadata_patch_merges_and_respells_nothing(api):
    stored = '{"keep": 0.10000000000000000001, "drop": 1, "o": {"a": 1.0, "b": 2}, "l": [1]}'
    api.upsert(memory("a", metadata_json=stored))
    change = {"drop": None, "o": {"b": None, "c": {"d": None}}, "l": [None]}
    api.commit(patch("a", metadata_json=json.dumps(change)))
    merged = '{"keep":0.10000000000000000001,"o":{"a":1.0,"c":{}},"l":[null]}'
    assert api.get("a")[0].metadata_json == merged


@pytest.mark.parametrize("paths", [[], ["id"], ["revision"], ["nothing"], ["extra_vectors"]])
def test_a_patch_needs_a_mask_of_changeable_fields(api, paths):
    api.upsert(memory("a"))
    change = pb.Patch(memory=Memory(id="a"), update_mask={"paths": paths})
    with refused("INVALID_FIELD", "update_mask"):
        api.commit(pb.Mutation(patch=change))


def test_metadata_cannot_change_who_owns_a_memory(api, other):
    api.upsert(memory("a", scope="/mine"))
    claims = {"tenant": other.tenant, "x-tenant-id": other.tenant, "scope": "/theirs", "id": "b"}
    api.commit(patch("a", metadata_json=json.dumps(claims)))
    assert [(m.id, m.scope) for m in api.list(Filter(scopes=["/mine"]))] == [("a", "/mine")]
    assert other.count() == api.count(Filter(scopes=["/theirs"])) == 0


def test_delete_counts_only_what_existed(api):
    api.upsert(memory("a"), memory("b"))
    assert api.delete() == pb.DeleteResponse(deleted_count=0, revision=1)
    assert api.delete("a", "a", "unknown") == pb.DeleteResponse(deleted_count=1, revision=2)
    assert ids(api.list()) == ["b"]


def test_purging_one_scope_leaves_the_other_whole(api):
    api.upsert(*(memory(f"{user}{i}", scope=f"/{user}") for user in "ab" for i in range(250)))
    first = Filter(scopes=["/a"])
    assert api.purge(first, dry_run=True).deleted_count == api.count(first) == 250
    assert api.purge(first).deleted_count == 250
    assert api.list(first) == []
    assert api.scopes() == [("/b", 250)]
    assert len(api.search(vector=[1, 0], limit=500)) == 250


def test_purge_takes_only_what_meets_every_part(api):
    api.upsert(
        memory("all", scope="/s", tags=["t"]),
        memory("no-tag", scope="/s"),
        memory("no-scope", tags=["t"]),
        memory("no-id", scope="/s", tags=["t"]),
    )
    parts = Filter(scopes=["/s"])
    parts.MergeFrom(where("tags", eq="t"))
    parts.MergeFrom(where("id", one_of=["all", "no-tag", "no-scope"]))
    assert api.purge(parts).deleted_count == 1
    assert api.purge(where("id", one_of=[])).deleted_count == 0
    assert sorted(ids(api.list())) == ["no-id", "no-scope", "no-tag"]


WIDE_FILTERS = {
    "none": None,
    "empty": Filter(),
    "root": Filter(scopes=["/", "/a"]),
    "slashes": Filter(scopes=["//"]),
    "nested root": Filter(any_of=[Filter(scopes=["/"])]),
    "empty scope": Filter(scopes=[""]),
    "empty any_of": Filter(any_of=[Filter()]),
    "empty none_of": Filter(none_of=[Filter()]),
    "none of nothing": Filter(none_of=[where("id", one_of=[])]),
    "no test": Filter(where=[Condition(field="id")]),
    "unknown name": where("user_id", exists=False),
    "unknown field": Filter.FromString(b"\x0a\x02/a" + UNKNOWN_FIELD),
}


@pytest.mark.parametrize("case", WIDE_FILTERS)
def test_a_mistake_cannot_widen_a_purge(api, case):
    api.upsert(memory("a", scope="/a"))
    with refused("INVALID_FIELD"):
        api.purge(WIDE_FILTERS[case])
    assert api.count() == 1


def test_an_id_in_another_scope_is_refused(api):
    carlos, maya = (memory("profile", name, scope=f"/users/{name}") for name in ("carlos", "maya"))
    with api.unchanged(), refused("CONFLICT", "memories[1]", "another scope", code="ABORTED"):
        api.upsert(carlos, maya)
    api.upsert(carlos)
    with api.unchanged():
        for intruder in (maya, memory("profile"), memory("profile", scope="/users/carlos/work")):
            with refused("CONFLICT", "another scope", code="ABORTED"):
                api.commit(put(intruder))
    response = api.upsert(maya, memory("", ""), memory("bad", "", None), skip_invalid=True)
    assert [bool(id) for id in response.ids] == [False, True, False]
    assert [(each.index, each.reason) for each in response.rejections] == [
        (0, error_pb2.ERROR_REASON_CONFLICT),
        (2, error_pb2.ERROR_REASON_INVALID_FIELD),
    ]
    assert api.get("profile")[0].content == "carlos"


def test_a_memory_moves_when_that_is_asked_for(api):
    revision = api.upsert(memory("a", scope="/first")).revision
    moves = {
        "/put": [put(memory("a", scope="/put"), expected_revision=revision)],
        "/patch": [patch("a", scope="/patch"), put(memory("a", "new", scope="patch/"))],
        "/first": [revert("a", 1)],
        "/anew": [delete("a"), put(memory("a", scope="/anew"))],
    }
    for scope, mutations in moves.items():
        api.commit(*mutations)
        assert api.get("a")[0].scope == scope


@pytest.mark.parametrize("content", ["text", ""])
@pytest.mark.parametrize("has_embedder", [False, True])
def test_a_memory_that_is_read_and_written_back_keeps_its_own_vectors(api, content, has_embedder):
    size = 2
    if has_embedder:
        api.upsert(text("embedded", "other"))
        size = api.spaces()[0].vector_size
    first, second = ([float(n == at) for n in range(size)] for at in (0, 1))
    api.upsert(memory("a", content, first, extra_vectors=[Vector(values=second)]))
    (read,) = api.get("a")
    read.tags.append("tag")
    api.upsert(read)
    (stored,) = api.get("a", with_vectors=True)
    assert (stored.tags, stored.vector, stored.vector_model) == (["tag"], first, "")
    (hit,) = api.search(vector=second, filter=where("tags", eq="tag"))
    assert hit.similarity == 1

    api.upsert(text("a", "Another text"))
    assert api.get("a", with_vectors=True)[0].vector != first


def test_a_commit_gives_each_memorys_revision_for_the_next_one(api):
    first = api.upsert(memory("same"), memory("changed"), memory("gone")).revision
    api.upsert(memory("other"))
    response = api.commit(patch("same", content="text"), patch("changed", kind="k"), delete("gone"))
    assert response.revisions == [first, response.revision, 0]
    api.commit(
        *(
            put(memory(id), expected_revision=revision)
            for id, revision in zip(response.ids, response.revisions, strict=True)
        )
    )
