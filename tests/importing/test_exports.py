import gzip
import json
import zipfile

import pytest

PLAIN = {
    "id": "007",
    "content": "Zoë prefers aisle seats, even on short flights",
    "scope": "/travel",
    "tags": ["seat", "flight"],
    "importance": 0.8,
    "metadata": {"team": "sales"},
    "create_time": "2025-03-14T09:30:00Z",
}


@pytest.mark.parametrize("name", ["plain.csv", "spreadsheet.csv"])
def test_a_table_gives_the_same_memories_as_json_lines(read, samples, name):
    memories = read(samples / name).memories
    assert memories == read(samples / "plain.jsonl").memories
    assert (len(memories), memories[0]) == (3, PLAIN)


def test_mem0_keeps_owners_times_and_large_integers(read, samples):
    first, second = read(samples / "mem0.json").memories
    assert (first["content"], first["scope"]) == ("Is allergic to peanuts", "/users/u1")
    assert first["create_time"] == "2025-03-02T04:00:00Z"
    assert first["metadata"] == {"ticket": 9007199254740993, "hash": "0f3a", "user_id": "u1"}
    assert second["scope"] == "/users/u2/agents/support/runs/r9"


def test_no_owner_gets_a_scope_inside_another_owners(read):
    users = ["a", "a/b", "a%2Fb", "a/agents/b", "/a", "A", "/", 7]
    rows = [{"memory": "x", "user_id": user} for user in users] + [{"memory": "x", "agent_id": "a"}]
    scopes = read(rows).column("scope")
    assert len(set(scopes)) == len(rows)
    assert {scope.count("/") for scope in scopes} == {2}


def test_a_rows_own_scope_goes_beneath_its_owners(read):
    rows = [{"data": "x", "user_id": "u", "scope": "private"}]
    assert read(rows, scope="/old/").column("scope") == ["/old/users/u/private"]


def test_openmemorys_deleted_rows_are_reported_and_not_brought_back(read, samples):
    result = read(samples / "openmemory.jsonl")
    assert (result.column("id"), result.column("tags")) == (["a1"], [["style"]])
    assert "deleted" in result.problems[2]


def test_an_openmemory_backup_is_imported_once_with_its_user(read, tmp_path):
    memory = {"id": "m", "user_id": "key", "app_id": "p", "content": "x", "state": "archived"}
    backup = {
        "user": {"id": "key", "user_id": "ana"},
        "apps": [{"id": "p", "name": "editor"}],
        "categories": [{"id": "c", "name": "style"}],
        "memories": [memory | {"category_ids": ["c"]}],
        "export_meta": {"version": "1"},
    }
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as archive:
        archive.writestr("memories.json", json.dumps(backup, indent=2))
        archive.writestr("memories.jsonl.gz", gzip.compress(json.dumps(memory).encode()))
    result = read(tmp_path / "backup.zip")
    [stored] = result.memories
    assert (stored["scope"], stored["tags"], stored["forgotten"]) == ("/users/ana", ["style"], True)
    assert (stored["metadata"]["app"], result.problems) == ("editor", {})


def test_strands_keeps_ids_and_times(read, samples):
    result = read(samples / "strands.json")
    assert result.column("id") == ["0198a3c2-0001", "0198a3c2-0002"]
    assert result.column("create_time") == ["2026-01-05T12:00:00.123Z", "2026-01-06T08:30:00Z"]


@pytest.mark.parametrize("indent", [None, 2])
def test_chromas_columns_become_rows(read, samples, indent):
    result = read(json.dumps(json.loads((samples / "chroma.json").read_text()), indent=indent))
    assert result.column("content") == ["Invoices go out monthly", "Refunds take five days"]
    assert result.column("metadata") == [{"area": "billing"}, None]
    assert result.column("vector")[1] == [0, 1, 0]


def test_chromas_columns_of_unequal_length_are_refused(read):
    result = read([{"ids": ["a", "b"], "documents": ["x"]}])
    assert (result.memories, "equally many" in result.problems[1]) == ([], True)


def test_qdrants_points_have_their_text_under_any_usual_name(read, samples):
    result = read(samples / "qdrant.json")
    assert result.column("content") == ["Likes green tea", "Runs on Sundays"]
    assert result.column("scope") == ["/users/u1", "/"]
    assert result.column("metadata")[1] == {"area": "health"}
    assert result.column("vector")[1] == [0, 0, 1]


def test_one_of_several_named_vectors_must_be_chosen(read):
    points = [{"id": 1, "payload": {"text": "x", "id": 9}, "vector": {"a": [1], "b": [2]}}]
    assert "--map vector=NAME" in read(points).problems[1]
    chosen = read(points, columns={"vector": "b"})
    assert (chosen.column("vector"), chosen.column("metadata")) == ([[2]], [{"id": 9}])
    assert "'a' is left out" in chosen.notes
    assert read(points, with_vectors=False).column("vector") == [None]


def test_one_page_of_a_longer_listing_says_so(read):
    page = {"result": {"points": [{"id": 1, "payload": {"text": "x"}}], "next_page_offset": 2}}
    assert "one page" in read([page]).notes


def test_the_mcp_servers_entities_keep_their_observations_and_relations(read, samples):
    result = read(samples / "mcp-memory.json")
    assert result.column("content") == [
        "Billing (service)\nWritten in Go\nDeployed on Tuesdays",
        "Ledger (database)",
    ]
    assert result.edges == [{"from_id": "Billing", "to_id": "Ledger", "relation": "writes_to"}]


def test_a_stated_shape_overrides_what_the_rows_look_like(read, samples):
    assert len(read(samples / "openmemory.jsonl", shape="plain").memories) == 2
    assert read([{"content": "x", "state": "deleted"}], shape="openmemory").memories == []
