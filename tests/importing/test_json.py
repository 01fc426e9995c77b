import json

import pytest

from memoryd_server.importing import rows as row_limits

ROWS = [
    {"id": str(n), "content": f'Zoë "{n}" ]}} ' * 40, "metadata": {"n": 2**70 + n}}
    for n in range(600)
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2, ensure_ascii=False),
        json.dumps({"message": "ok", "data": ROWS}, indent=1),
        json.dumps({"notes": ROWS}),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        f"// copied\n```json\n{json.dumps(ROWS, indent=2)[:-2]},\n]\n```",
    ],
    ids=["array", "indented", "answer", "wrapped", "jq", "copied"],
)
def test_every_layout_of_json_gives_the_same_memories(read, text):
    result = read(text.encode("utf-16"))
    assert (result.memories, result.problems) == (read(ROWS).memories, {})
    assert result.column("metadata") == [row["metadata"] for row in ROWS]


def test_a_bad_element_is_reported_by_its_line(read):
    result = read('{"results": [\n{"memory": "a"},\n7,\n{"memory": "\\ud83d"},\n{"memory": "b"}]}')
    assert (result.column("content"), sorted(result.problems)) == (["a", "b"], [3, 4])


@pytest.mark.parametrize("start", ["[", '{"results": ['])
def test_broken_json_is_reported_where_it_breaks(read, start):
    result = read(start + '\n{"content": "a"},\n{"content": "b"\n{"content": "c"}]')
    assert "not valid JSON" in result.problems[4]
    assert result.column("content") == ["a"] * (start == "[")


def test_a_broken_first_line_does_not_hide_the_others(read):
    result = read('{"content": "cut\n{"content": "a"}\n{"content": "b",}\n{"content": NaN}\n')
    assert result.column("content") == ["a"]
    assert ("trailing comma" in result.problems[3], "NaN" in result.problems[4]) == (True, True)


def test_a_dry_run_leaves_out_vectors_that_the_server_would_refuse(read):
    assert read('[{"vector": [1, 0]}, {"vector": [NaN, 0]}, {"vector": [1]}]').column("vector") == [
        [1, 0]
    ]


def test_a_mapping_reaches_into_an_object_and_can_free_a_column(read):
    rows = [{"doc": {"body": "x"}, "importance": "high"}]
    assert "--map importance=" in read(rows).problems[1]
    [memory] = read(rows, columns={"content": "doc.body", "importance": ""}).memories
    assert (memory["content"], memory["metadata"]["importance"]) == ("x", "high")


def test_text_under_an_unknown_name_is_not_stored_as_a_memory_without_content(read):
    assert "--map content=COLUMN" in read([{"id": "a", "remark": "x"}]).problems[1]


@pytest.mark.parametrize("depth", [700, 100_000])
def test_a_row_that_is_nested_without_end_is_reported(read, depth):
    nest = "[" * depth + "]" * depth
    result = read(f'{{"results": [\n{{"content": "a", "nest": {nest}}}]}}')
    assert (result.memories, result.rejected) == ([], 1)


@pytest.mark.parametrize(
    "row",
    [
        {"content": "x", "long": ["a" * 200]},
        {"content": "x", "result": {"long": ["a" * 200]}},
        {"name": "x", "entityType": "y", "observations": ["a" * 200]},
        {"id": 1, "payload": {"text": "x"}, "vector": [0.5] * 200},
        {"messages": [{"role": "user", "content": "x"}], "tags": ["a" * 200]},
    ],
)
def test_a_row_is_never_stored_without_an_array_that_was_too_long(read, monkeypatch, row):
    monkeypatch.setattr(row_limits, "ROW_CHARACTERS", 100)
    result = read(json.dumps(row, indent=1))
    assert (result.memories, "longer than" in result.problems[1]) == ([], True)
