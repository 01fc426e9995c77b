import json
import os
import pty
import signal
import subprocess

import pytest

from memoryd import Link, Memory
from memoryd_conformance.process import COMMAND, environment

HOSTILE = "[bold]x[/nope] \x1b]0;title\x07 \x9b31m \u202e\n"


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_memory_is_changed_read_as_it_was_and_reverted(memoryd, client):
    memoryd("add", "tea", "--id", "a", "--user", "ana", "--ttl", "2h", "--pinned")
    client.update("a", "coffee")
    second, first = records(memoryd("history", "a", "--json"))
    assert (second["version"], first["updated_by"], first["ttl"]) == (2, "ana", "7200s")
    for when in (str(first["revision"]), first["update_time"]):
        assert records(memoryd("get", "a", "--as-of", when, "--json")) == [first]
    memoryd("revert", "a", "1")
    assert (client.get("a").content, client.get("a").pinned) == ("tea", True)


def test_superseded_and_forgotten_memories_leave_search_until_recovered(memoryd, client):
    client.add("lives in Oslo", id="old", scope="/ana")
    new = memoryd("supersede", "old", "lives in Lima", "--tag", "home").stdout.strip()
    assert (client.get(new).scope, client.get(new).tags) == ("/ana", ["home"])
    assert memoryd("forget", new).stdout == "Forgot 1 memory.\n"
    assert client.search("lives") == []
    assert memoryd("count", "--where", "forgotten=true").stdout == "1\n"
    assert len(records(memoryd("search", "lives", "--include-hidden", "--json"))) == 2
    memoryd("recover", "old", new)
    assert len(client.search("lives")) == 2


def test_an_export_keeps_the_fields_of_a_memorys_life(memoryd, client, tenant):
    client.add("tea", id="a", ttl="36h", pinned=True)
    client.supersede("a", "coffee", id="b")
    client.forget("b")
    client.touch("b")
    for _ in range(3):
        client.feedback("b", True, score=0.7)
    exported = memoryd("export")
    assert {"ttl", "pinned", "superseded_by", "forgotten", "usage"} <= set().union(
        *records(exported)
    )
    memoryd("import", "-", "--tenant", f"{tenant}-copy", input=exported.stdout)
    assert memoryd("export", "--tenant", f"{tenant}-copy").stdout == exported.stdout


def test_a_rows_own_version_is_kept_as_metadata(memoryd, client):
    memoryd("import", "-", input='{"id": "a", "content": "text", "version": "1.2"}')
    assert client.get("a").metadata == {"version": "1.2"}


def test_watch_prints_changes_as_they_come_and_says_how_to_go_on(memoryd, client, server, tenant):
    command = [*COMMAND, "watch", "--json"]
    with subprocess.Popen(
        [*command, "--server", server.address, "--tenant", tenant],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment("PYTHONUNBUFFERED"),
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as watch:
        try:
            watch.stderr.readline()
            client.add("tea", id="a")
            change = json.loads(watch.stdout.readline())
        finally:
            watch.send_signal(signal.SIGINT)
        assert b"--token=" in watch.stderr.read()
    assert change["events"][0]["put"]["content"] == "tea"
    client.delete("a")
    printed = memoryd("watch", f"--token={change['token']}", "--limit", "1").stdout
    assert printed.split()[2:] == ["deleted", "a"]


def test_graph_draws_a_tree_whose_arrows_follow_the_edges(memoryd, client):
    client.commit([*(Memory(id.upper(), id=id) for id in "abcd"), Link("c", "a"), Link("c", "d")])
    memoryd("link", "a", "b", "--relation", "part_of", "--weight", "0.5")
    assert memoryd("graph", "a").stdout.splitlines() == [
        "a  A",
        "├─←related_to─ c  C",
        "│   └──related_to→ d  D",
        "└──part_of 0.5→ b  B",
    ]
    memoryd("unlink", "c", "a")
    assert [node["depth"] for node in records(memoryd("graph", "a", "--json"))] == [0, 1]
    assert "unknown" in memoryd("graph", "unknown", status=1).stderr


def test_add_gives_the_id_of_a_duplicate(memoryd, client):
    client.add("tea", id="a", vector=[1, 0])
    assert memoryd("add", "tea", "--dedupe").stdout == "a\n"
    assert (
        memoryd("add", "Tea.", "--vector", "[9, 1]", "--dedupe-similarity", "0.9").stdout == "a\n"
    )


def test_use_is_recorded_and_orders_a_listing(memoryd, client):
    client.commit(Memory("text", id=id) for id in "ab")
    assert memoryd("touch", "b", "unknown").stdout == "Touched 1 memory.\n"
    header, first, _ = memoryd("list", "--order", "access_time").stdout.splitlines()
    assert (header.split()[1], first.split()[0]) == ("access_time", "b")
    memoryd("feedback", "a", "--note", "no verdict", status=1)
    memoryd("feedback", "a", "--failure", "--note", "stale")
    [given] = records(memoryd("feedback", "a", "--json"))
    assert (given["success"], given["score"], given["note"]) == (False, 0, "stale")


def test_a_policy_changes_rule_by_rule_and_upkeep_applies_it(memoryd, client):
    client.add("text", id="faint", importance=0.05, create_time="2020-01-01")
    trial = memoryd("upkeep", "--dry-run", "--prune-below", "0.1").stdout
    assert trial == "prune  faint\nWould decay 0, prune 1 and merge 0 of 1 memory.\n"
    memoryd("upkeep", "--prune-below", "0.1", status=1)
    memoryd("policy", "--prune-below", "0.1")
    policy = records(memoryd("policy", "--prune-age", "1d", "--json"))
    assert policy == [{"prune_below": 0.1, "prune_age": "86400s"}]
    assert records(memoryd("upkeep", "--json"))[0]["pruned_ids"] == ["faint"]
    assert records(memoryd("policy", "--clear", "--json")) == [{}]


def test_artifacts_move_through_files_and_pipes(memoryd, tmp_path):
    (tmp_path / "a.bin").write_bytes(bytes(range(256)))
    assert memoryd("artifacts", "put", tmp_path / "a.bin").stdout == "a.bin\n"
    memoryd("artifacts", "get", "a.bin", "copy")
    assert (tmp_path / "copy").read_bytes() == bytes(range(256))
    memoryd("artifacts", "put", "-", "--key", "b.txt", input="piped")
    assert memoryd("artifacts", "get", "b.txt").stdout == "piped"
    assert memoryd("artifacts", "delete", "a.bin").stdout == "Deleted 1 artifact.\n"
    assert memoryd("artifacts", "list").stdout.splitlines()[1].split()[:3] == [
        "b.txt",
        "5",
        "text/plain",
    ]
    memoryd("artifacts", "get", "a.bin", "missing", status=1)
    assert {path.name for path in tmp_path.iterdir()} == {"a.bin", "copy"}


def test_an_artifact_is_never_written_to_a_terminal(memoryd, client):
    client.put_artifact(HOSTILE.encode(), key="a")
    screen, terminal = pty.openpty()
    assert "name a file" in memoryd("artifacts", "get", "a", stdout=terminal, status=1).stderr
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    "command", ["history a", "graph a", "feedback a", "artifacts list", "watch"]
)
def test_stored_text_stays_text(memoryd, client, command):
    with client.watch() as watch:
        resume = [f"--token={watch.token}", "--limit=1"] if command == "watch" else []
    client.commit(
        [Memory(HOSTILE, id="a"), Memory("text", id=HOSTILE), Link("a", HOSTILE, HOSTILE)]
    )
    client.feedback("a", True, note=HOSTILE)
    client.put_artifact(b"", key=HOSTILE)
    printed = memoryd(*command.split(), *resume).stdout
    assert "[bold]x[/nope]" in printed
    assert printed.replace("\n", "").isprintable()
