import json
import stat
from datetime import datetime

import pytest

from memoryd_conformance.api import Api, delete, edge, memory, patch, refused, where
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server.errors import SetupError
from memoryd_server.hooks import audit
from support.operating import serving
from support.waiting import eventually


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def audited(tmp_path):
    path = tmp_path / "audit.jsonl"
    with serving(tmp_path / "data", store="memory:", audit_log=path) as (_, tenant):
        yield tenant("t"), path


def test_the_audit_log_is_private_and_says_who_did_what(tmp_path):
    path = tmp_path / "audit.jsonl"
    flags = "--embedder", "none", "--audit-log", path
    with ServerProcess(tmp_path / "data", *flags) as server, connect(server) as channel:
        api = Api(channel, "acme")
        api.options["metadata"] += [("x-user-id", "ann"), ("x-correlation-id", "c1")]
        made = api.upsert(memory("a"), memory(), space="notes", request_id="r").ids[1]
        server.kill()
        server.start()
        api.delete("a", space="notes")
    first, second = lines(path)
    assert datetime.fromisoformat(first.pop("time")) < datetime.fromisoformat(second["time"])
    assert first == {
        "tenant": "acme",
        "user": "ann",
        "correlation": "c1",
        "method": "Upsert",
        "space": "notes",
        "ids": ["a", made],
        "revision": 1,
        "outcome": "OK",
    }
    assert (second["ids"], second["revision"], second["deleted_count"]) == (["a"], 2, 1)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_reads_and_failures_are_audited_without_any_content(audited):
    api, path = audited
    api.upsert(memory("a", "hush", metadata={"hush": 1}, tags=["hush"], scope="/hush"))
    api.search("hush", explain=True, filter=where("tags", eq="hush"))
    with refused("MEMORY_NOT_FOUND", code="NOT_FOUND"):
        api.commit(delete("a"), patch("b", content="hush"))
    api.purge(where("tags", eq="hush"), dry_run=True)
    api.restore(api.save(), replace=True)
    found = lines(path)
    assert [(e["method"], e["space"], e["ids"], e["outcome"]) for e in found] == [
        ("Upsert", "default", ["a"], "OK"),
        ("Search", "default", ["a"], "OK"),
        ("Commit", "default", ["a", "b"], "NOT_FOUND"),
        ("Purge", "default", [], "OK"),
        ("Save", None, [], "OK"),
        ("Restore", None, [], "OK"),
    ]
    assert (found[2]["reason"], found[3]["dry_run"]) == ("MEMORY_NOT_FOUND", True)
    assert "hush" not in path.read_text()


def test_a_watch_is_audited_while_it_is_open(audited):
    api, path = audited

    def watched():
        return [(e["ids"], e["outcome"]) for e in lines(path) if e["method"] == "Watch"]

    with api.watch() as watch:
        watch.through(api.upsert(memory("a")).revision)
        assert watched() == [([], "OPEN"), (["a"], "OPEN")]
    eventually(lambda: watched()[2:] == [([], "CANCELLED")])


def test_an_upload_is_one_line_and_no_note_or_relation_is_audited(audited):
    api, path = audited
    api.upsert(memory("a"), memory("b"))
    api.upload("k", b"hush hush", chunk=2, memory_id="a")
    api.link(edge("a", "b", "hush"))
    api.rate("b", note="hush", rater="hush")
    assert [(e["method"], e["ids"], e.get("keys")) for e in lines(path)[1:]] == [
        ("Upload", ["a"], ["k"]),
        ("Link", ["a", "b"], None),
        ("AddFeedback", ["b"], None),
    ]
    assert "hush" not in path.read_text()


def test_a_long_answer_is_spread_over_lines(audited, monkeypatch):
    api, path = audited
    monkeypatch.setattr(audit, "_IDS_HELD", 2)
    api.upsert(*(memory(str(n), "x" * 1_000_000) for n in range(6)))
    api.search(vector=[1, 0])
    upsert, *search = lines(path)
    assert [entry["outcome"] for entry in (upsert, *search)] == ["OK", "OPEN", "OK"]
    assert [id for entry in search for id in entry["ids"]] == upsert["ids"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"hooks": ("audit",)}, "needs --audit-log"), ({"audit_log": "."}, "cannot open --audit-log")],
)
def test_a_server_that_cannot_audit_does_not_start(tmp_path, settings, words):
    with pytest.raises(SetupError, match=words), serving(tmp_path, **settings):
        pass
