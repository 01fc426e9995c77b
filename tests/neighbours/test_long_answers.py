import random
from pathlib import Path

from benchmarks.footprint import anonymous_mib
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import Api, delete, ids, memory, patch, refused
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import limits
from memoryd_server.engine import answers
from support.operating import serving
from support.waiting import eventually


def fill(api, count):
    names = [str(n) for n in range(count)]
    for start in range(0, count, 8):
        some = names[start : start + 8]
        api.upsert(*(memory(name, metadata={"a": "x" * 1_000_000}) for name in some))
    return names


def begin_get(api, names):
    pages = api.memories.Get(pb.GetRequest(ids=names), **api.options)
    return next(pages), pages


def spools(pid, folder):
    links = (link.resolve() for link in Path(f"/proc/{pid}/fd").iterdir())
    return [path for path in links if path.parent == folder and "(deleted)" in path.name]


def test_slow_readers_hold_little_ram_and_leave_no_file(store, tmp_path):
    with (
        ServerProcess(tmp_path, "--store", store, "--embedder", "none") as server,
        connect(server) as channel,
    ):
        api, pid = Api(channel, "tenant"), server.process.pid
        names = fill(api, 96)
        api.search(vector=[1, 0], limit=1)
        before = anonymous_mib(pid)
        readers = [begin_get(api, names)[1] for _ in range(8)]
        # The answers come to 730 MiB.
        assert anonymous_mib(pid) - before < 350
        assert spools(pid, tmp_path)
        for reader in readers:
            reader.cancel()
        eventually(lambda: not spools(pid, tmp_path))


def test_a_long_answer_is_in_order_and_of_one_revision(store, tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_RAM_BYTES", 6 * limits.MIB)
    with serving(tmp_path, store=store) as (_, tenant):
        api = tenant()
        names = [*fill(api, 32), *(f"small{n}" for n in range(300))]
        api.upsert(*map(memory, names[32:]))
        random.Random(1).shuffle(names)
        first, rest = begin_get(api, ["unknown", *names])
        api.commit(delete(names[-1]), patch(names[-2], content="changed"))
        found = [each for page in (first, *rest) for each in page.memories]
        assert ids(found) == names
        assert {each.content for each in found} == {"text"}


def test_a_tenants_unread_answers_are_bounded_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNREAD_BYTES", limits.MIB)
    with serving(tmp_path) as (server, tenant):
        api, other = tenant("slow"), tenant("other")
        names, others = fill(api, 40), fill(other, 8)
        _, unread = begin_get(api, names)
        with refused("TOO_MANY_STREAMS", "not been read", code="RESOURCE_EXHAUSTED"):
            api.get(*names)
        assert len(other.get(*others)) == 8
        unread.cancel()
        eventually(lambda: not server._sentry.open)
        assert ids(api.get(*names)) == names
