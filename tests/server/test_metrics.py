"""What Prometheus and `memoryd status` are told."""

import json

import httpx
from prometheus_client.parser import text_string_to_metric_families

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import Api, memory, refused, text
from memoryd_conformance.process import ServerProcess, connect
from memoryd_server.errors import Unavailable
from support.operating import command
from support.waiting import eventually


def samples(families):
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_metrics_and_status_count_what_happened(tmp_path):
    with (
        ServerProcess(tmp_path, "--metrics-listen", "127.0.0.1:0") as server,
        connect(server) as line,
    ):
        api = Api(line, "secret-tenant")
        list(api.stream([pb.UpsertRequest(memories=[text(name, "tea")]) for name in "abc"]))
        for _ in range(3):
            api.search("a drink")
        with refused("SPACE_NOT_FOUND", code="NOT_FOUND"):
            api.count(space="none")
        server.wait_for(lambda events: sum(event["event"] == "call" for event in events) == 5)
        [address] = [e["address"] for e in server.events if e["event"] == "serving metrics"]
        page = httpx.get(f"http://{address}/metrics", trust_env=False).text
        status = json.loads(command("status", "--json", "--server", server.address))
        assert "memory_count" in command("status", "--server", server.address)

    found = samples(text_string_to_metric_families(page))
    expected = {
        ("memoryd_calls_total", "OK", "Search"): 3,
        ("memoryd_calls_total", "OK", "Upsert"): 1,
        ("memoryd_calls_total", "NOT_FOUND", "Describe"): 1,
        ("memoryd_request_seconds_count", "Upsert"): 3,
        ("memoryd_cache_hits_total",): 2,
        ("memoryd_cache_misses_total",): 1,
        ("memoryd_memories",): 3,
        ("memoryd_tenants",): 1,
        ("memoryd_open_calls",): 0,
        ("memoryd_index_lag",): 0,
    }
    assert {name: found[name] for name in expected} == expected
    assert found["memoryd_stored_bytes",] == status["stored_bytes"] > 3 * 1536
    assert (status["call_counts"], status["store"]) == ({"NOT_FOUND": 1, "OK": 4}, "sqlite")
    assert status["index_ram_bytes"] > 3 * 1536
    assert "secret" not in page


def test_retries_are_counted_and_told_while_the_store_is_down(server, api, monkeypatch):
    def down(*_):
        raise Unavailable("down")

    api.upsert(memory("a"))
    monkeypatch.setattr(server.engine.reads, "describe", down)
    monkeypatch.setattr(server.engine.store, "totals", down)
    with refused("BACKEND_UNAVAILABLE", code="UNAVAILABLE"):
        api.count()
    eventually(lambda: samples(server.metrics.collect())["memoryd_retries_total",] > 0)
    assert ("memoryd_memories",) not in samples(server.metrics.collect())
