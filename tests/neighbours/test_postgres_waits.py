"""Writers that wait for another server, and a database that stops answering."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psycopg
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import Api, ids, memory, outcome, put
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server import adapters
from memoryd_server.settings import Settings
from support.operating import serving
from support.waiting import eventually


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def admin(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


def backends(admin, condition="true"):
    ours = "datname = current_database() AND application_name = 'memoryd'"
    found = admin.execute(f"SELECT pid FROM pg_stat_activity WHERE {ours} AND {condition}")
    return [pid for (pid,) in found]


def waiters(admin):
    return len(backends(admin, "wait_event_type = 'Lock'"))


def is_serving(channel):
    return HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def begin_commit(api):
    return api.memories.Commit.future(pb.CommitRequest(mutations=[put(memory())]), **api.options)


@contextmanager
def long_writes(url, folder, tenants):
    """Another server is in the middle of a write for each of the tenants."""
    begun, over = threading.Barrier(len(tenants) + 1), threading.Event()
    settings = Settings(folder, store=url, store_connections=64)
    with closing(adapters.open_store(settings)) as store, ThreadPoolExecutor(len(tenants)) as pool:
        for tenant in tenants:
            pool.submit(store.write, tenant, lambda _: (begun.wait(), over.wait()))
        try:
            begun.wait()
            yield
        finally:
            over.set()


@pytest.mark.parametrize(("tenants", "writers"), [(1, 20), (20, 1)])
def test_waiting_writers_leave_the_connections_to_others(url, admin, tmp_path, tenants, writers):
    names = [f"busy{n}" for n in range(tenants)]
    with serving(tmp_path, store=url) as (server, tenant):
        quiet = tenant("quiet")
        with long_writes(url, tmp_path, names):
            calls = [begin_commit(tenant(name)) for name in names * writers]
            eventually(lambda: len(server._sentry.open) == len(calls))
            eventually(lambda: all(waiters(admin) <= 2 for _ in range(50)) and waiters(admin))
            quiet.upsert(memory("a"))
            assert ids(quiet.get("a")) == ["a"]
            assert tenant(names[0]).count() == 0
            assert is_serving(quiet.channel)
            assert not any(call.done() for call in calls)
        assert [len(call.result().ids) for call in calls] == [1] * len(calls)
        assert tenant(names[0]).count() == writers


def test_a_writer_stops_waiting_when_its_call_ends(url, tmp_path):
    with serving(tmp_path, store=url) as (server, tenant):
        hasty = tenant("busy")
        hasty.options["timeout"] = 0.5
        with long_writes(url, tmp_path, ["busy"]):
            for call in [begin_commit(hasty) for _ in range(3)]:
                assert outcome(call.result) in ("DEADLINE_EXCEEDED", "UNAVAILABLE")
            eventually(lambda: not server._sentry.open)
        assert tenant("busy").count() == 0


def test_one_tenants_readers_leave_room_for_others_and_for_health(url, tmp_path):
    with serving(tmp_path, store=url) as (server, tenant), ThreadPoolExecutor(16) as pool:
        reading, over = [], threading.Event()

        def read():
            with server.engine.store.read("busy"):
                reading.append(True)
                over.wait()

        try:
            for _ in range(16):
                pool.submit(read)
            eventually(lambda: len(reading) >= 9)
            assert tenant("quiet").count() == 0
            assert server.engine.store.totals().memory_count == 0
            assert len(reading) <= 10
        finally:
            over.set()


def test_a_frozen_replica_has_one_writer_of_a_tenant_at_most_in_the_database(url, admin, tmp_path):
    with (
        ServerProcess(tmp_path / "frozen", "--store", url, "--embedder", "none") as frozen,
        connect(frozen) as channel,
        serving(tmp_path / "live", store=url) as (_, tenant),
    ):
        with long_writes(url, tmp_path, ["busy"]):
            calls = [begin_commit(Api(channel, "busy")) for _ in range(8)]
            eventually(lambda: waiters(admin))
            # This one comes after the eight on their connection.
            Api(channel, "busy").count()
            frozen.process.send_signal(signal.SIGSTOP)
        # PostgreSQL ends such a transaction after 30 seconds. Each would cost that wait.
        stuck = "pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')"
        held = backends(admin, stuck)
        assert len(held) <= 1
        tenant("quiet").upsert(memory("a"))
        for pid in held:
            admin.execute(f"SELECT pg_terminate_backend({pid})")
        tenant("busy").upsert(memory("a"))
        frozen.process.send_signal(signal.SIGCONT)
        done = [outcome(call.result) for call in calls]
        assert tenant("busy").count() == 1 + len(done) - done.count("UNAVAILABLE")


@contextmanager
def hanging(admin, postgres):
    """The test's own PostgreSQL keeps its connections open, and says nothing on them."""

    def resume(pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    with ExitStack() as stack:
        for pids in (lambda: [postgres.pid], lambda: backends(admin)):
            for pid in pids():
                stack.callback(resume, pid)
                os.kill(pid, signal.SIGSTOP)
        yield


def test_a_hung_database_is_not_serving_and_does_not_prevent_a_stop(url, admin, postgres, tmp_path):
    flags = ("--store", url, "--embedder", "none", "--drain-seconds", 1)
    with ServerProcess(tmp_path, *flags) as server, connect(server) as channel:
        api = Api(channel, "tenant")
        api.upsert(memory("a"))
        with hanging(admin, postgres):
            eventually(lambda: not is_serving(channel))
        eventually(lambda: is_serving(channel))
        with api.watch(), hanging(admin, postgres):
            call = begin_commit(api)
            assert server.stop() == 0
            assert call.exception()
        server.start()
        assert ids(api.get("a")) == ["a"]
