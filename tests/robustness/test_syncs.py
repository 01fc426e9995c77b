"""A kill cannot show a missing sync, since the system's cache survives it. A trace can."""

import os
import queue
import re
import signal
from pathlib import Path

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance import api as calls
from memoryd_conformance.api import Api, edge, memory, where
from memoryd_conformance.process import ServerProcess, connect
from robustness.samples import METHODS
from support.programs import program

UNSYNCED = "from memoryd_server.stores import sqlite\nsqlite._PRAGMAS['synchronous'] = 'off'"
WRITES = {
    "CreateSpace": lambda api: api.create_space("side", own_vectors=True),
    "Upsert": lambda api: api.upsert(*map(memory, "abcde")),
    "Commit": lambda api: api.commit(calls.patch("a", kind="fact"), calls.forget("b")),
    "Link": lambda api: api.link(edge("a", "b")),
    "Unlink": lambda api: api.unlink(edge("a", "b")),
    "Touch": lambda api: api.touch("a"),
    "AddFeedback": lambda api: api.rate("a"),
    "SetPolicy": lambda api: api.set_policy(merge_similarity=0.99),
    "Upload": lambda api: api.upload("k", bytes(9 << 20)),
    "DeleteArtifacts": lambda api: api.delete_artifacts("k"),
    "Delete": lambda api: api.delete("c"),
    "Purge": lambda api: api.purge(where("id", eq="d")),
    "RunUpkeep": lambda api: api.run_upkeep(),
    "Restore": lambda api: api.restore(api.saved, replace=True),
    "DropSpace": lambda api: api.drop_space("side"),
    "EraseTenant": lambda api: api.erase_tenant(),
}
READS = ("Get", "List", "Search", "Describe", "Traverse", "Watch", "Download", "Save", "Verify")
FRAME_BYTES, DATA = 9, 0
LINE = re.compile(r"(\d+) +(?:<\.\.\. (\w+) resumed>|(\w+)\(\d+<(.*?)>[,) ])")


def has_response(line):
    """Whether the bytes that a call sends hold an HTTP/2 DATA frame."""
    data = bytes.fromhex("".join(re.findall(r'iov_base="(.*?)"', line)).replace("\\x", ""))
    while len(data) >= FRAME_BYTES:
        if data[3] == DATA:
            return True
        data = data[FRAME_BYTES + int.from_bytes(data[:3]) :]
    return False


def responses(trace):
    """For each: whether the log was written since the last, and whether all of that was synced."""
    written, synced, answered, syncing = 0, 0, 0, {}
    for line in trace.splitlines():
        if not (match := LINE.match(line)):
            continue
        thread, resumed, name, path = match.groups("")
        is_log = bytes.fromhex(path.replace("\\x", "")).endswith(b"memoryd.sqlite-wal")
        if name == "pwrite64" and is_log:
            written += 1
        elif name == "sendmsg" and has_response(line):
            yield written > answered, synced == written
            answered = written
        elif name.endswith("sync") and is_log:
            syncing[thread] = written
        # A sync counts once it has returned, and only for what was written before it began.
        if (name or resumed).endswith("sync") and thread in syncing and "unfinished" not in line:
            covered = syncing.pop(thread)
            synced = max(synced, covered) if line.endswith("= 0") else synced


def traced(folder, setup=""):
    """Each write's name, and what `responses` says of its acknowledgement."""
    # No chore may write meanwhile, or its unsynced bytes would be held against a call.
    quiet = "from memoryd_server.engine import janitor\njanitor.Janitor.start = lambda *_: None\n"
    (folder / "sitecustomize.py").write_text(quiet + setup)
    trace = folder / "trace"
    strace = [program("strace"), "-f", "--seccomp-bpf", "-y", "-xx", "-s", 400, "-o", trace]
    strace += ["-e", "trace=pwrite64,fsync,fdatasync,sendmsg"]
    flags = {"under": strace, "env": {"PYTHONPATH": str(folder)}}
    with ServerProcess(folder / "data", "--embedder", "none", **flags) as server:
        tracer = server.process.pid
        child = int(Path(f"/proc/{tracer}/task/{tracer}/children").read_text())
        try:
            with connect(server) as line:
                names = write_everything(Api(line, "default"))
        finally:
            os.kill(child, signal.SIGKILL)
            server.process.wait()
    found = zip(names, responses(trace.read_text()), strict=True)
    return [(name, *facts) for name, facts in found if name]


def write_everything(api):
    """The name of the write that each response acknowledges, or None."""
    names = []
    for name, write in WRITES.items():
        if name == "Restore":
            api.saved = api.save()
        # The snapshot, and a pass's report of its progress, come first.
        names += [None] * (name in ("Restore", "RunUpkeep"))
        write(api)
        names.append(name)
    # In a stream, each batch has its own acknowledgement.
    batches = queue.SimpleQueue()
    acknowledgements = api.memories.Upsert(iter(batches.get, None), **api.options)
    for id in "xyz":
        batches.put(pb.UpsertRequest(memories=[memory(id)]))
        next(acknowledgements)
        names.append("Upsert")
    batches.put(None)
    assert list(acknowledgements) == []
    return names


def test_every_write_is_traced():
    assert {name for name in METHODS if not name.startswith(READS)} == set(WRITES)


def test_a_sync_comes_between_each_write_and_its_acknowledgement(tmp_path):
    found = traced(tmp_path)
    assert found == [(name, True, True) for name in [*WRITES, *["Upsert"] * 3]]


def test_the_trace_shows_a_store_that_does_not_sync(tmp_path):
    assert {facts[1:] for facts in traced(tmp_path, UNSYNCED)} == {(True, False)}
