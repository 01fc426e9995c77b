"""Searches in quick succession share a stream, and behave as calls of their own do."""

import pytest

from memoryd import Client, InvalidArgumentError
from memoryd_conformance.process import ServerProcess
from memoryd_conformance.threads import together


@pytest.fixture
def served(tmp_path):
    with ServerProcess(tmp_path, "--embedder", "none") as server, Client(server.address) as client:
        yield server, client


def found(client, query):
    return [hit.memory.id for hit in client.search(query)]


def test_each_thread_and_tenant_gets_its_own_answers(served):
    server, client = served
    tenants = [client.with_options(tenant=name) for name in "ab"]
    for name, tenant in zip("ab", tenants, strict=True):
        tenant.upsert({"id": f"{name}{n}", "content": f"word{n}"} for n in range(4))

    def ask(n):
        return [found(tenants[turn // 10 % 2], f"word{n}") for turn in range(40)]

    for n, answers in enumerate(together(ask, range(4))):
        assert answers == ([[f"a{n}"]] * 10 + [[f"b{n}"]] * 10) * 2
    client.close()
    server.stop()
    assert "SearchMany" in {event.get("method") for event in server.events}


def test_an_error_or_a_restart_in_the_midst_of_searches_is_handled_as_usual(served):
    server, client = served
    client.add("word", id="a")
    assert [found(client, "word") for _ in range(3)] == [["a"]] * 3
    server.kill()
    server.start()
    assert [found(client, "word") for _ in range(3)] == [["a"]] * 3
    with Client(server.address) as fresh:
        assert [found(fresh, "word") for _ in range(3)] == [["a"]] * 3
        with pytest.raises(InvalidArgumentError, match="min_similarity"):
            fresh.search("word", min_similarity=0.5)
        assert found(fresh, "word") == ["a"]
