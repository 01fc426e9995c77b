import json
import re

import pytest

from memoryd import Edge

ROW = '{"id": "007", "content": "Zoë"}\n'


def reports(stderr):
    return {int(line): cause for line, cause in re.findall(r"rows\.jsonl:(\d+): (.*)", stderr)}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rows.jsonl"


def test_half_a_surrogate_pair_and_nul_are_each_stored_or_reported_by_line(memoryd, client, file):
    contents = {"1": "first", "2": "half \ud83d", "3": "nul \x00", "4": "last"}
    file.write_text("\n".join(json.dumps({"id": id, "content": contents[id]}) for id in contents))
    reported = reports(memoryd("import", file, status=1).stderr)
    stored = {memory.id: memory.content for memory in client.list()}
    assert stored == {id: text for id, text in contents.items() if int(id) not in reported}
    assert {"1", "4"} <= stored.keys()


def test_bad_rows_are_reported_by_line_and_cause_and_the_others_are_stored(memoryd, client, file):
    bad = {
        b'{"content": "cut': "JSON",
        b"[1]": "not an object",
        b'{"content": "caf\xe9"}': "--encoding",
        b'{"content": "x", "tags": {"a": 1}}': "tags",
        b'{"content": "x", "create_time": "01/02/2024"}': "create_time",
        b'{"content": "x", "importance": 9}': "importance",
        b'{"content": "x", "metadata": 0}': "metadata",
        b'{"remark": "x"}': "--map content=",
        b'{"content": "x", "team": 1, "metadata": {"team": 2}}': "team",
        b'{"content": "other", "id": "007"}': "earlier row",
    }
    # The filler puts the bad rows in a later batch than the first.
    filler = [b'{"content": "%s"}' % (b"word " * 2000)] * 20
    file.write_bytes(b"\n".join([ROW.encode(), *filler, *bad, b'{"content": "last"}']))
    result = memoryd("import", file, "--json", "--encoding", "utf-8", status=1)
    causes = reports(result.stderr)
    assert sorted(causes) == list(range(23, 33))
    for line, expected in enumerate(bad.values(), 23):
        assert expected in causes[line]
    assert json.loads(result.stdout) == {
        "imported_count": 22,
        "rejected_count": 10,
        "rejects_file": "memoryd-rejects.jsonl",
    }
    assert (client.count(), client.get("007").content) == (22, "Zoë")


def test_other_keys_are_kept_as_metadata_and_named_once(memoryd, client):
    rows = '{"id": 1, "content": "x", "team": "a", "scope": null}\n{"content": "y", "team": "b"}'
    assert memoryd("import", "-", input=rows).stderr.count("'team'") == 1
    assert client.get("1").metadata == {"team": "a"}


def test_each_file_that_gives_no_rows_or_only_a_page_is_named(memoryd, tmp_path):
    page = '{"next": 2, "results": [{"content": "x"}]}'
    files = {"a.txt": ROW, "b.txt": ROW, "c.csv": "", "d.csv": "", "e.json": page, "f.json": page}
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    said = memoryd("import", ".", "--dry-run").stderr
    assert [name for name in files if name not in said] == []


def test_a_file_saved_on_windows_is_read_without_a_remark(memoryd, client, file):
    file.write_text(ROW + "\n", "utf-16", newline="\r\n")
    result = memoryd("import", file)
    assert (result.stdout, result.stderr) == ("Imported 1 memory.\n", "")
    assert client.get("007").content == "Zoë"


def test_the_rejects_file_is_harmless_text_and_imports_once_mended(memoryd, client, tmp_path):
    table = "id,content,importance,created\n1,北京\x1b[2J\x9b,9,\n2,b,1,01/02/2024 10:00\n"
    assert memoryd("import", "-", input=table, status=1).stderr.replace("\n", "").isprintable()
    rejects = tmp_path / "memoryd-rejects.jsonl"
    text = rejects.read_text("utf-8")
    assert rejects.stat().st_mode & 0o777 == 0o600
    assert ("北京" in text, text.replace("\n", "").isprintable()) == (True, True)
    assert sorted(json.loads(line)["line"] for line in text.splitlines()) == [2, 3]

    memoryd("import", rejects, "--rejects", rejects, status=2)
    memoryd("import", rejects, status=1)
    assert rejects.read_text("utf-8") == text
    rejects.write_text(text.replace('"9"', '"0.9"'), "utf-8")
    memoryd("import", rejects, "--day-first", "--timezone", "+01:00")
    assert client.get("1").importance == 0.9
    assert client.get("2").create_time.isoformat() == "2024-02-01T09:00:00+00:00"


def test_a_dry_run_shows_the_first_rows_checks_all_and_writes_nothing(memoryd, client, tmp_path):
    table = "Remark;importance\n" + "text;0,5\n" * 20 + "last;9\n"
    options = ["--dry-run", "--json", "--map", "content=remark", "--scope", "/old"]
    result = memoryd("import", "-", *options, input=table, status=1)
    shown = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(each["content"], each["scope"]) for each in shown] == [("text", "/old")] * 10
    assert "<stdin>:22: importance" in result.stderr
    assert (client.count(), list(tmp_path.iterdir())) == (0, [])


def test_importing_again_changes_nothing(memoryd, client):
    rows = '{"content": "same"}\n{"content": "same"}\n{"role": "user", "content": "same"}'
    memoryd("import", "-", input=rows)
    before = list(client.list())
    memoryd("import", "-", input=rows)
    assert (len(before), list(client.list())) == (3, before)


def test_a_transcript_is_exported_in_its_order(memoryd):
    contents = [f"turn {number}" for number in range(30)]
    messages = [{"role": "user", "content": content} for content in contents]
    memoryd("import", "-", input=json.dumps({"messages": messages}))
    exported = memoryd("export").stdout
    assert [json.loads(line)["content"] for line in exported.splitlines()] == contents


def test_edges_wait_for_their_memories_and_travel_with_an_export(memoryd, client, tenant):
    rows = [
        {"type": "relation", "from": "a", "to": "b", "relationType": "uses"},
        {"type": "relation", "from": "a", "to": "gone", "relationType": "uses"},
        *({"type": "entity", "name": name, "entityType": "tool"} for name in "ab"),
    ]
    result = memoryd("import", "-", input="\n".join(map(json.dumps, rows)), status=1)
    assert result.stdout.startswith("Imported 2 memories and 1 edge. Rejected 1 row")
    assert "<stdin>:2: " in result.stderr
    memoryd("import", "-", "--tenant", f"{tenant}-copy", input=memoryd("export").stdout)
    copied = client.with_options(tenant=f"{tenant}-copy").edges()
    assert list(copied) == [Edge("a", "b", "uses")]
    assert len(memoryd("export", "--where", "id=a").stdout.splitlines()) == 1


@pytest.mark.parametrize(
    "option", ["--map=body", "--format=xml", "--timezone=Mars", "--encoding=hex", "--delimiter=ab"]
)
def test_a_wrong_option_is_named(memoryd, option):
    assert option.partition("=")[0] in memoryd("import", "-", option, input="", status=2).stderr


def test_a_missing_file_stops_the_import_before_it_stores_anything(memoryd, client, file):
    file.write_text(ROW, "utf-8")
    memoryd("import", file, "missing.jsonl", status=1)
    assert client.count() == 0


def test_an_export_imports_to_identical_memories(memoryd, tenant):
    row = {
        "id": "007",
        "content": "Zoë\n北京 \u2028 \x85",
        "scope": "/a/b",
        "tags": ["x", "y"],
        "kind": "fact",
        "importance": 0.0,
        "metadata": {"big": 2**70 + 1, "i": 1, "f": 1.0, "tiny": 5e-324, "a.b": [None, {}]},
        "source": "me",
        "thread": "t",
        "create_time": "1969-12-31T23:59:59.123456789Z",
        "expire_time": "2999-01-01T00:00:00.000000001Z",
        "vector": [0.10000000149011612, -0.0],
        "extra_vectors": [[1.0, 0.25]],
    }
    memoryd("import", "-", input=json.dumps(row))
    exported = memoryd("export", "--with-vectors").stdout
    assert repr(json.loads(exported)) == repr(row)
    memoryd("import", "-", "--tenant", f"{tenant}-copy", input=exported)
    assert memoryd("export", "--with-vectors", "--tenant", f"{tenant}-copy").stdout == exported
    assert memoryd("export").stdout == exported


def test_computed_vectors_keep_their_origin_through_export_and_import(memoryd, client, tenant):
    client.commit([{"content": "text", "vector": [1, 0], "vector_model": "some/model"}])
    exported = memoryd("export", "--with-vectors").stdout
    assert json.loads(exported)["vector_model"] == "some/model"
    memoryd("import", "-", "--tenant", f"{tenant}-copy", input=exported)
    assert memoryd("export", "--with-vectors", "--tenant", f"{tenant}-copy").stdout == exported


def test_an_import_into_another_scope_replaces_nothing_in_the_first(memoryd, client, file):
    file.write_text(ROW + '{"content": "no id"}\n')
    memoryd("import", file, "--scope", "/ann")
    reported = reports(memoryd("import", file, "--scope", "/bob", status=1).stderr)
    assert (list(reported), "another scope" in reported[1]) == ([1], True)
    assert list(client.scopes()) == [("/ann", 2), ("/bob", 1)]
