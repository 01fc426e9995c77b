"""A tenant's rate, quota, open calls and turns, and calls that idle or are abandoned."""

import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from memoryd import Client
from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import edge, memory, put, refused
from memoryd_server import limits
from memoryd_server.engine import edits
from memoryd_server.interceptors import shares
from memoryd_server.interceptors.rules import Lane
from support.operating import serving
from support.waiting import eventually


def exhausted(reason, *words):
    return refused(reason, *words, code="RESOURCE_EXHAUSTED")


def stalled(stack, api, method):
    """A call that never sends its request."""
    silence = queue.SimpleQueue()
    stack.callback(silence.put, None)
    path = f"/memoryd.v1.{method}"
    return api.channel.stream_stream(path)(iter(silence.get, None), **api.options)


def healthy(api):
    answer = health_pb2_grpc.HealthStub(api.channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING


def test_a_tenant_past_its_rate_is_refused_and_no_other(tmp_path):
    with serving(tmp_path, tenant_rate=5) as (server, tenant):
        busy = tenant("busy")
        with exhausted("RATE_LIMITED", "5 requests a second"):
            list(busy.stream([pb.UpsertRequest()] * 1000))
        with exhausted("RATE_LIMITED"):
            [busy.count() for _ in range(1000)]
        assert tenant("quiet").count() == 0
        with Client(server.address, tenant="busy", retry_for=60) as client:
            assert client.upsert([{"content": "a"}] * 8, batch_bytes=1).count == 8
            assert client.count() == 8


def test_a_tenant_at_its_quota_can_only_make_room(tmp_path):
    def large(name, kib=300):
        return memory(name, os.urandom(kib * 512).hex())

    with serving(tmp_path, tenant_quota_mib=1) as (_, tenant):
        api, other = tenant("full"), tenant("other")
        api.upsert(large("a"), large("b"), large("c"), large("d", 120))
        with api.unchanged():
            for write in (
                lambda: api.upsert(large("e")),
                lambda: api.commit(put(large("a"))),
                lambda: api.upload("k", bytes(50_000)),
                lambda: api.rate("a", note="n" * 16_000),
                lambda: api.link(*(edge("a", "b", f"{n:01000}") for n in range(20))),
            ):
                with exhausted("QUOTA_EXCEEDED", "1 MiB"):
                    write()
        assert api.touch("a") == 1
        other.upsert(large("a"))
        assert api.restore(api.save(), replace=True).memory_count == 4
        api.delete("a")
        api.upsert(large("e"))


def test_a_snapshot_larger_than_the_quota_is_not_restored(tmp_path):
    with serving(tmp_path / "roomy") as (_, tenant):
        tenant().upsert(*(memory(content=f"{n} " * 200_000) for n in range(4)))
        saved = tenant().save()
    with serving(tmp_path / "tight", tenant_quota_mib=1) as (server, tenant):
        with exhausted("QUOTA_EXCEEDED"):
            tenant().restore(saved)
        assert server.engine.store.totals() == (0, 0, 0, 0)


@pytest.mark.parametrize("method", ["MemoryService/Upsert", "MemoryService/Describe"])
def test_stalled_calls_of_several_tenants_leave_room_for_another(tmp_path, monkeypatch, method):
    for lane in (Lane.STREAMS, Lane.CALLS):
        monkeypatch.setitem(shares._MOST_OPEN, lane, 8)
    with serving(tmp_path) as (server, tenant), ExitStack() as stack:
        calls = []
        for number in range(limits.BUSY_TENANTS + 1):
            calls.extend(stalled(stack, tenant(f"t{number}"), method) for _ in range(10))
            eventually(
                lambda: sum(c.done() for c in calls) + len(server._sentry.open) == len(calls)
            )
        refusals = {call.details() for call in calls if call.done()}
        assert {text.partition(" open")[0] for text in refusals} == {
            "the tenant is at its limit of 8",
            "the server is near its limit of 32",
        }
        quiet = tenant("quiet")
        quiet.upsert(memory("a"))
        assert quiet.count() == 1
        assert healthy(quiet)


def test_a_tenants_slow_work_takes_only_its_own_turns(tmp_path, monkeypatch):
    with serving(tmp_path, tenant_concurrency=2) as (server, tenant), ThreadPoolExecutor(6) as pool:
        real, working, go_on = server.engine.reads.describe, [], threading.Event()

        def describe(caller, request):
            if caller.tenant == "slow":
                working.append(caller)
                go_on.wait()
            return real(caller, request)

        monkeypatch.setattr(server.engine.reads, "describe", describe)
        try:
            counts = [pool.submit(tenant("slow").count) for _ in range(6)]
            eventually(lambda: len(server._sentry.open) == 6 and len(working) >= 2)
            assert tenant("quiet").count() == 0
            assert len(working) == 2
        finally:
            go_on.set()
        assert [each.result() for each in counts] == [0] * 6


def test_a_caller_without_a_key_holds_no_worker(site):
    with ExitStack() as stack, refused("INVALID_KEY", code="UNAUTHENTICATED"):
        next(stalled(stack, site.keyless(), "MemoryService/Describe"))


def test_a_silent_caller_is_ended_and_a_quiet_watch_is_not(tmp_path):
    with serving(tmp_path, idle_seconds=1) as (server, tenant), ExitStack() as stack:
        api = tenant()
        api.upload("large", bytes(32 << 20))
        watch, unread = stack.enter_context(api.watch()), api.download_parts("large")
        methods = "MemoryService/Upsert", "ArtifactService/Upload", "MemoryService/Search"
        for call in [stalled(stack, api, method) for method in methods]:
            with refused("STREAM_IDLE", "1 seconds", code="UNAVAILABLE"):
                next(call)
        assert stalled(stack, api, "MemoryService/Describe").code().name == "CANCELLED"
        eventually(lambda: len(server._sentry.open) == 1)
        with pytest.raises(grpc.RpcError):
            list(unread)
        assert watch.story(api.upsert(memory("a")).revision) == [["put a"]]


@pytest.mark.parametrize("ending", ["cancel", "deadline"])
def test_work_stops_when_its_call_ends(tmp_path, monkeypatch, ending):
    with serving(tmp_path) as (server, tenant):
        api, real, done = tenant(), edits.put, count()
        begun = threading.Event()

        def slow(*arguments):
            if next(done) == 10:
                begun.set()
                eventually(
                    lambda: not any(call.context.is_active() for call in server._sentry.open)
                )
            return real(*arguments)

        monkeypatch.setattr(edits, "put", slow)
        request = pb.CommitRequest(mutations=[put(memory()) for _ in range(2000)])
        timeout = 2 if ending == "deadline" else None
        call = api.memories.Commit.future(request, **{**api.options, "timeout": timeout})
        if ending == "cancel":
            begun.wait()
            call.cancel()
        eventually(lambda: call.done() and not server._sentry.open)
        assert next(done) < 200
        assert api.count() == 0
