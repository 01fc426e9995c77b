import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

import memoryd
from memoryd import Memory
from support.operating import command
from support.waiting import eventually

WRITER = """
    import itertools, sys, memoryd
    shards, address, name = sys.argv[1:]
    with memoryd.local_first(shards, address, embedder="none", timeout=60) as client:
        print("open", flush=True)
        sys.stdin.readline()
        for n in range(20) if name.startswith("lives") else range(200):
            print(client.add(f"{name} {n}"), flush=True)
        sys.stdin.read()
"""

DIES_BEFORE_ITS_NOTE = """
    import os, signal, sys, memoryd
    from memoryd_server.local.shard import Shard
    shards, address, tenant, action = sys.argv[1:]
    client = memoryd.local_first(
        shards, address, tenant=tenant, embedder="none", flush_every=None, timeout=60
    )
    client.delete("a") if action == "delete" else client.add("the worker's", id="a")
    Shard.settle = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    client.flush()
"""


def stores(shards):
    return list(shards.rglob("*.sqlite"))


def test_eight_workers_write_offline_half_are_killed_and_every_write_arrives_once(
    own_server, shards, spawn
):
    own_server.stop()
    living = [spawn(WRITER, shards, own_server.address, f"lives-{n}") for n in range(4)]
    doomed = [spawn(WRITER, shards, own_server.address, f"dies-{n}") for n in range(4)]
    assert {each.stdout.readline() for each in living + doomed} == {"open\n"}
    acknowledged = []
    for worker in living + doomed:
        print(file=worker.stdin, flush=True)
    for worker in doomed:
        acknowledged += [worker.stdout.readline().strip() for _ in range(20)]
        worker.kill()
    for worker in doomed:
        worker.wait()
        acknowledged += [line.strip() for line in worker.stdout if line.endswith("\n")]
    for worker in living:
        acknowledged += [worker.stdout.readline().strip() for _ in range(20)]

    own_server.start()
    with memoryd.Client(own_server.address) as central:
        eventually(lambda: len(central.get_many(acknowledged)) == len(acknowledged))
        for worker in living:
            worker.stdin.close()
        assert [worker.wait() for worker in living] == [0] * 4
        stored = list(central.list())
        # A killed worker may have made one write that it had no time to report.
        assert len(acknowledged) <= len(stored) <= len(acknowledged) + 4
        assert len({memory.content for memory in stored}) == len(stored)
        # Even a write that changes nothing takes a revision, so none was applied twice.
        assert central.commit([]).revision == len(stored)
    assert not stores(shards)


@pytest.mark.parametrize("action", ["add", "delete"])
def test_a_change_is_not_applied_again_if_its_worker_died_after_the_acknowledgement(
    spawn, shards, server, tenant, central, open_worker, action
):
    central.add("old", id="a")
    assert spawn(DIES_BEFORE_ITS_NOTE, shards, server.address, tenant, action).wait() == (
        -signal.SIGKILL
    )
    assert [memory.content for memory in central.list()] == ["the worker's"] * (action == "add")
    central.add("somebody else's", id="a")
    heir = open_worker()
    assert heir.backlog.count == 1
    assert heir.flush().count == 0
    assert central.get("a").content == heir.get("a").content == "somebody else's"


def test_changes_flush_in_the_background_and_then_hide_nothing(open_worker, central):
    worker = open_worker(flush_every=0.01)
    worker.add("mine", id="a")
    eventually(lambda: worker.backlog.count == 0)
    assert central.get("a").content == "mine"
    central.add("newer", id="a")
    assert worker.get("a").content == "newer"


def test_the_last_write_arrives_while_flushes_run_beside_the_writers(open_worker, central):
    worker = open_worker(flush_every=0.001)

    def churn(id):
        for n in range(15):
            worker.delete(id)
            worker.add("draft", id=id)
            worker.update(id, str(n))
            assert worker.get(id).content == str(n)

    with ThreadPoolExecutor() as pool:
        list(pool.map(churn, "abc"))
    assert worker.close().count == 0
    assert [memory.content for memory in central.list()] == ["14"] * 3


def test_closing_flushes_leaves_no_shard_and_may_be_repeated(open_worker, central, shards):
    worker = open_worker(user="zoe")
    ids = worker.upsert(
        Memory(f"turn {n}", thread="chat", metadata={"n": 2**60}) for n in range(40)
    )
    assert worker.close().count == worker.close().count == 0
    stored = central.get_many(ids)
    assert [(m.updated_by, m.metadata) for m in stored] == [("zoe", {"n": 2**60})] * 40
    assert [m.revision for m in stored] == sorted(m.revision for m in stored)
    assert not stores(shards)
    with pytest.raises(memoryd.FailedPreconditionError, match="closed"):
        worker.add("late")


def test_a_delete_erases_the_history_even_if_the_id_is_written_again(worker, central):
    central.add("secret", id="a")
    worker.delete("a")
    worker.add("fresh", id="a")
    assert worker.get("a").content == "fresh"
    worker.flush()
    assert [version.content for version in central.history("a")] == ["fresh"]


def test_a_write_that_expires_before_its_flush_still_replaces_the_central_memory(worker, central):
    central.add("old", id="a")
    worker.add("brief", id="a", expire_time=datetime(2000, 1, 1, tzinfo=UTC))
    assert worker.get("a") is None
    assert worker.flush().count == 0
    assert central.get("a") is None


def test_a_refused_change_is_kept_and_reported_and_holds_up_no_other(open_worker, central, caplog):
    central.create_space("default", vector_size=3)
    worker = open_worker()
    worker.add("too short", id="bad", thread="chat", vector=[1, 2])
    worker.add("fine", id="good", thread="chat")
    left = worker.close()
    [refusal] = left.refusals
    assert (left.count, refusal.id, refusal.error.reason) == (1, "bad", "VECTOR_SIZE_MISMATCH")
    assert "'bad'" in caplog.text
    assert [memory.id for memory in central.list()] == ["good"]

    heir = open_worker()
    assert [each.memory.vector for each in heir.flush().refusals] == [[1, 2]]
    central.drop_space("default")
    assert heir.flush().count == 0
    assert central.get("bad").content == "too short"


def test_only_a_refused_change_can_be_discarded(worker, central):
    central.add("central", id="bad", vector=[1, 2, 3])
    worker.add("local", id="bad", vector=[1, 2])
    worker.flush()
    worker.add("waiting", id="good")
    assert worker.discard(["bad", "good"]) == 1
    assert (worker.backlog.count, worker.backlog.refusals) == (1, [])
    assert worker.get("bad").content == "central"


@pytest.mark.parametrize("remedy", ["write anew", "discard", "delete"])
def test_a_vector_of_the_wrong_size_can_be_put_right(open_worker, central, index, remedy):
    central.create_space("default", vector_size=3)
    worker = open_worker(index=index)
    worker.add("too short", id="a", vector=[1, 2])
    assert worker.flush().count == 1
    if remedy != "write anew":
        getattr(worker, remedy)("a")
    worker.add("fits", id="a", vector=[1, 2, 3])
    assert [hit.memory.content for hit in worker.search(vector=[1, 2, 3])] == ["fits"]
    assert worker.flush().count == 0
    assert central.get("a", with_vectors=True).vector == [1, 2, 3]
    with pytest.raises(memoryd.InvalidArgumentError, match="have 3"):
        worker.add("too short", vector=[1, 2])


def test_a_vector_of_another_size_costs_no_waiting_change(worker):
    worker.add("first", id="a", vector=[1, 2])
    with pytest.raises(memoryd.InvalidArgumentError, match="have 2"):
        worker.add("second", id="b", vector=[1, 2, 3])
    with pytest.raises(memoryd.InvalidArgumentError, match="have 3"):
        worker.upsert([Memory(id="a", vector=[1, 2, 3]), Memory(id="b", vector=[1, 2])])
    assert [memory.content for memory in worker.list()] == ["first"]


def test_a_restarted_worker_reads_what_it_wrote_offline(open_worker, nowhere):
    first = open_worker(nowhere, retry_for=0)
    first.add("note", id="a")
    first.delete("b")
    left = first.close()
    assert (left.count, type(left.outage)) == (2, memoryd.UnavailableError)
    second = open_worker(nowhere, retry_for=0)
    assert [hit.memory.id for hit in second.search("note")] == ["a"]
    assert second.get("b") is None


def test_only_abandoned_shards_of_the_same_tenant_are_adopted(open_worker, nowhere, central):
    adopter, living = open_worker(user="heir"), open_worker()
    gone = open_worker(nowhere, retry_for=0, user="zoe")
    foreign = open_worker(nowhere, retry_for=0, tenant="another")
    for name, worker in {"living": living, "gone": gone, "foreign": foreign}.items():
        worker.add(name)
    gone.close()
    foreign.close()
    assert adopter.flush().count == 0
    assert [(memory.content, memory.updated_by) for memory in central.list()] == [("gone", "zoe")]


@pytest.mark.parametrize("options", [{"user": "heir"}, {"headers": {"X-User-Id": "heir"}}])
def test_an_adopter_signs_only_its_own_changes(open_worker, nowhere, central, options):
    adopter, gone = open_worker(**options), open_worker(nowhere, retry_for=0)
    adopter.add("mine", id="a")
    gone.add("nobody's", id="b")
    gone.close()
    adopter.flush()
    assert [memory.updated_by for memory in central.get_many(["a", "b"])] == ["heir", ""]


def test_a_damaged_shard_is_kept_and_reported_and_holds_up_no_other(
    open_worker, nowhere, central, shards, caplog
):
    gone = open_worker(nowhere, retry_for=0)
    gone.add("note")
    gone.close()
    [damaged] = stores(shards)
    damaged.write_bytes(b"not a database" * 1000)
    worker = open_worker()
    worker.add("fine")
    worker.close()
    assert central.count() == 1
    assert "cannot adopt" in caplog.text
    assert stores(shards) == [damaged]


def test_a_worker_leaves_its_programs_output_and_logging_alone(spawn, shards, nowhere):
    script = """
        import sys, memoryd, structlog
        for _ in range(2):
            with memoryd.local_first(*sys.argv[1:], embedder="none", retry_for=0) as client:
                client.upsert({"content": f"note {n}"} for n in range(5000))
                print(len(client.search("note")))
        print(structlog.is_configured())
    """
    assert spawn(script, shards, nowhere).stdout.read() == "10\n10\nFalse\n"


def test_a_shard_with_a_damaged_change_is_kept_until_it_is_repaired(
    open_worker, nowhere, shards, central, caplog
):
    with open_worker(nowhere, retry_for=0) as worker:
        worker.add("peanuts", id="a")
    [path] = stores(shards)
    with closing(sqlite3.connect(path)) as database, database:
        for key, body in database.execute("SELECT key, body FROM memories").fetchall():
            spoilt = body.replace(b"peanuts", b"qeanuts")
            database.execute("UPDATE memories SET body = ? WHERE key = ?", (spoilt, key))
    open_worker().close()
    assert "'a' is damaged" in caplog.text
    assert "1 mended" in command("repair", "--data", path.parent)
    open_worker().close()
    assert (central.get("a").content, stores(shards)) == ("peanuts", [])
