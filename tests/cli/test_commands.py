import json
import os
import pty
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from memoryd import Memory
from memoryd_server.cli import COMMANDS, application

HOSTILE = "[bold]x[/nope] :smile: \x1b]0;title\x07 \x9b31m \u202e"


def test_a_memory_is_added_found_read_and_deleted(memoryd):
    id = memoryd("add", "Zoë likes tea", "--tag", "drink", "--metadata", '{"n": 1}').stdout.strip()
    header, row = memoryd("search", "tea").stdout.splitlines()
    assert header.split() == ["relevance", "id", "date", "scope", "tags", "passage"]
    assert row.split()[1] == id
    assert row.split()[3:] == ["/", "drink", "Zoë", "likes", "tea"]
    hit = json.loads(memoryd("search", "tea", "--json").stdout)
    assert hit["memory"] == json.loads(memoryd("get", id, "--json").stdout)
    assert hit["memory"]["metadata"] == {"n": 1}
    assert memoryd("delete", id, "unknown").stdout == "Deleted 1 memory.\n"
    assert id in memoryd("get", id, status=1).stderr


def test_a_dash_reads_the_content_from_standard_input(memoryd, client):
    id = memoryd("add", "-", input="Zoë likes\n\ttea\n").stdout.strip()
    assert client.get(id).content == "Zoë likes\n\ttea"
    memoryd("update", id, "-", input="coffee")
    new_id = memoryd("supersede", id, "-", input="milk\r\n").stdout.strip()
    assert [memory.content for memory in client.get_many([id, new_id])] == ["coffee", "milk"]
    for given in ("", "x" * (2**20 + 1)):
        assert "standard input" in memoryd("update", id, "-", input=given, status=1).stderr


def test_update_changes_only_what_it_is_given_and_add_moves_nothing(memoryd, client):
    client.add("tea", id="a", scope="/ann", tags=["x"], metadata={"n": 1}, pinned=True, ttl="1d")
    assert "another scope" in memoryd("add", "coffee", "--id", "a", status=1).stderr
    done = memoryd("update", "a", "--scope", "/bob", "--metadata", '{"m": 2}', "--json")
    moved = client.get("a")
    assert json.loads(done.stdout) == {"revision": moved.revision}
    assert (moved.content, moved.scope, moved.tags, moved.pinned) == ("tea", "/bob", ["x"], True)
    assert moved.metadata == {"n": 1, "m": 2}
    for bad in ([], ["--clear", "tagz"], ["--scope", ""], ["x", "--expected-revision", "99"]):
        memoryd("update", "a", *bad, status=1)
    memoryd(
        "update", "a", "milk", *(f"--clear={name}" for name in ("pinned", "ttl", "expire_time"))
    )
    last = client.get("a")
    assert (last.content, last.pinned, last.expire_time, last.version) == ("milk", False, None, 3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--scope", "/ops", "--scope", "/hr"], "78"),
        (["--tag", "x", "--tag", "y"], "7"),
        (["--where", "metadata.n>=20", "--where", "id != 9"], "8"),
        (["--where", "metadata.zip=007"], "7"),
        (["--where", "create_time<2021-01-01"], "9"),
        (["--filter", '{"metadata.n": {"one_of": [3, 100]}}', "--tag", "x"], "7"),
    ],
)
def test_options_select_memories(memoryd, client, options, expected):
    client.commit(
        [
            {"id": "7", "scope": "/ops", "tags": ["x", "y"], "metadata": {"n": 3, "zip": "007"}},
            {"id": "8", "scope": "/hr", "tags": ["x"], "metadata": {"n": 20}},
            {"id": "9", "scope": "/opsec", "create_time": "2020-01-01", "metadata": {"n": 100}},
        ]
    )
    lines = memoryd("list", "--json", *options).stdout.splitlines()
    assert "".join(sorted(json.loads(line)["id"] for line in lines)) == expected


def test_counts_scopes_tags_and_purge_agree(memoryd, client):
    client.commit(Memory("text", scope=f"/{n % 2}", tags=["x"]) for n in range(60))
    assert "50 of 60" in memoryd("list").stderr
    assert memoryd("scopes").stdout.split() == ["scope", "count", "/0", "30", "/1", "30"]
    assert json.loads(memoryd("tags", "--scope", "/1", "--json").stdout)["count"] == 30
    assert memoryd("purge", "--scope", "/1").stdout == "Deleted 30 memories.\n"
    assert memoryd("count").stdout == "30\n"


def test_spaces_and_snapshots_are_managed(memoryd, client, tmp_path):
    memoryd("spaces", "create", "notes", "--own-vectors")
    memoryd("add", "text", "--space", "notes", "--vector", "[1, 2]")
    memoryd("snapshot", "save", tmp_path / "saved")
    assert memoryd("spaces", "drop", "notes").stdout == "Dropped notes, with 1 memory.\n"
    memoryd("snapshot", "restore", tmp_path / "saved", "--replace")
    assert memoryd("spaces", "list").stdout.splitlines()[-1].split() == ["notes", "1", "2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["purge"], "--everything"),
        (["purge", "--scope", ""], "scope"),
        (["purge", "--where", "source!="], "--where"),
        (["purge", "--filter", "null"], "filter"),
        (["purge", "--everything", "--tenant", ""], "tenant"),
        (["add", "text", "--metadata", "{"], "--metadata"),
        (["count", "--space", "unknown"], "unknown"),
        (["import", "missing.jsonl"], "missing.jsonl"),
        (["snapshot", "save", "missing/saved"], "missing/saved"),
    ],
)
def test_a_failure_is_one_line_and_changes_nothing(memoryd, client, arguments, cause):
    client.add("text")
    [line] = memoryd(*arguments, status=1).stderr.splitlines()
    assert line.startswith("error: ")
    assert cause in line
    assert client.count() == 1


def test_a_server_that_is_down_is_named(memoryd):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        [line] = memoryd("count", "--server", address, status=1).stderr.splitlines()
    assert line.startswith(f"error: cannot reach memoryd at {address}")


@pytest.mark.parametrize("arguments", [["list"], ["get", "a"], ["export"]])
def test_stored_text_cannot_command_the_terminal(memoryd, client, arguments):
    client.add(HOSTILE, id="a", metadata={"key": HOSTILE})
    printed = memoryd(*arguments).stdout
    assert "[bold]x[/nope] :smile:" in printed
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("command", ["count", "list", "export"])
def test_a_closed_pipe_is_quiet(memoryd, client, command):
    client.add("text" * 50_000)
    reader, writer = os.pipe()
    os.close(reader)
    assert memoryd(command, stdout=writer, status=1).stderr == ""
    os.close(writer)


def test_a_terminal_gets_a_progress_bar_and_plain_reports(memoryd):
    screen, terminal = pty.openpty()
    memoryd("import", "-", input='{"content": "text", "[/nope]": 1}', stderr=terminal)
    shown = os.read(screen, 65_536).decode()
    os.close(screen)
    os.close(terminal)
    assert "Importing" in shown
    assert "'[/nope]' is not a field" in shown


def test_the_command_starts_without_heavy_imports():
    heavy = {"numpy", "rich", "peewee", "pydantic"}
    code = "import sys, memoryd_server.cli as cli; cli.application(); "
    code += f"print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_each_command_loads_without_those_of_other_modules():
    for names in COMMANDS.values():
        assert set(typer.main.get_command(application(names[0])).commands) == set(names)


def test_the_manual_names_every_command():
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text("utf-8")
    for name, command in typer.main.get_command(application()).commands.items():
        for subcommand in getattr(command, "commands", [""]):
            assert f"`memoryd {name} {subcommand}".strip() in manual
