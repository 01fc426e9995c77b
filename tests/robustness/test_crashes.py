"""Kills a real server while four tenants write, and checks each against its history.

The seed fixes what is written and when each kill is due. What it hits also depends on the machine.
"""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from memoryd_conformance.api import Api
from memoryd_conformance.process import connect
from robustness.history import History, Violation, Write
from robustness.writers import Writer

KINDS = {
    "importer": ["import"],
    "committer": ["commit", "commit", "delete"],
    "restorer": ["restore"],
    "mixer": ["import", "commit", "delete", "delete", "restore"],
}
AIMS = ["checkpoint", "import", "commit", "delete", "restore"]


def in_checkpoint(server, since):
    """A checkpoint makes this file first, and removes it last."""
    for path in server.data.glob("index/*/*/unswept"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime > since:
                return True
    return False


def phases(server, writers, since):
    found = {write.kind for writer in writers for write in writer.history.unacknowledged}
    return found | {"checkpoint"} if in_checkpoint(server, since) else found


def kill_during(aim, server, writers, rng):
    """Returns what was under way at the kill."""
    since, give_up_at = time.time(), time.monotonic() + 120
    with ThreadPoolExecutor(len(writers)) as pool:
        running = [pool.submit(writer.run) for writer in writers]
        try:
            time.sleep(rng.uniform(0, 0.6))
            while aim not in phases(server, writers, since) and not any(r.done() for r in running):
                assert time.monotonic() < give_up_at
                time.sleep(0.0005)
            time.sleep(rng.uniform(0, 0.003))
            assert server.process.poll() is None, server.log
            before = [writer.history.unacknowledged for writer in writers]
        finally:
            server.kill()
    for each in running:
        each.result()
    hit = {write.kind for writes in before for write in writes if write.revision is None}
    return hit | {"checkpoint"} if in_checkpoint(server, since) else hit


def test_kills_lose_no_acknowledged_write_and_show_no_partial_one(own_server, rounds, seed):
    server, rng, counts = own_server, random.Random(seed), Counter()
    writers = {name: Writer(kinds, rng.random()) for name, kinds in KINDS.items()}
    kills, aims = rounds(5), []
    while True:
        with connect(server) as line:
            for name, writer in writers.items():
                writer.api = Api(line, name)
                writes, open_writes = writer.history.writes, writer.history.unacknowledged
                counts["acknowledged"] += len(writes) - len(open_writes)
                kept = writer.check()
                counts["unacknowledged and kept"] += kept
                counts["unacknowledged and absent"] += len(open_writes) - kept
                writer.api.options["wait_for_ready"] = False
            counts["checkpoints discarded"] += server.log.count("checkpoint discarded")
            missed = [aim for aim in AIMS if not counts[f"kills during {aim}"]]
            if counts["kills"] >= kills and not missed:
                break
            assert counts["kills"] < kills + 50, counts
            aims = aims or (missed if counts["kills"] >= kills else [*AIMS])
            hit = kill_during(aims.pop(0), server, list(writers.values()), rng)
        counts.update(["kills", *(f"kills during {phase}" for phase in hit)])
        assert [event for event in server.events if event["level"] == "error"] == []
        server.start()
    print(dict(counts))
    assert counts["acknowledged"] > 0


def recorded():
    writes = [
        Write("commit", {"a": "2", "b": "2"}, revision=8),
        Write("import", {"b": "3", "c": "3"}),
        Write("restore", {"d": "4"}),
    ]
    return History({"a": "1"}, 7, writes)


def test_the_model_admits_unacknowledged_writes_whole_and_in_order():
    assert recorded().check({"a": "2", "b": "2"}, 8) == 0
    assert recorded().check({"a": "2", "b": "3", "c": "3"}, 9) == 1
    assert recorded().check({"d": "4"}, 10) == 2


@pytest.mark.parametrize(
    ("state", "revision", "words"),
    [
        ({"a": "1"}, 8, "acknowledged write is lost"),
        ({"a": "1"}, 7, "revision went back"),
        ({"a": "2"}, 8, "partial"),
        ({"a": "2", "b": "3"}, 8, "partial"),
        ({"a": "2", "b": "3"}, 9, "partial"),
        ({"a": "2", "d": "4"}, 10, "partial"),
        ({}, 10, "partial"),
        ({"d": "4"}, 11, "no write explains"),
    ],
)
def test_the_model_catches_a_lost_or_partial_write(state, revision, words):
    with pytest.raises(Violation, match=words):
        recorded().check(state, revision)


def test_the_model_catches_a_revision_that_is_given_out_again():
    history = History({}, 7, [Write("commit", {"a": "1"}, revision=7)])
    with pytest.raises(Violation, match="got 7"):
        history.check({"a": "1"}, 8)
