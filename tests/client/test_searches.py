"""Each search is a call of its own, unless the caller asks for a stream."""

import asyncio
import subprocess
import sys

import pytest

from memoryd import AsyncClient, Client, PermissionDeniedError
from memoryd_server.ports.hook import Refusal
from support import hooks, plugins
from support.operating import serving

FORKING = """
import os, signal, sys
import memoryd

client = memoryd.Client(sys.argv[1], tenant=sys.argv[2], timeout=20)
assert client.search("word") and client.search("word")
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
    print("parent", len(client.search("word")))
else:
    signal.alarm(40)
    try:
        print("child", len(client.search("word")), flush=True)
    except memoryd.MemorydError as error:
        print("child", type(error).__name__, error, flush=True)
    os._exit(0)
"""


def test_a_hook_that_refuses_search_refuses_every_one(tmp_path, monkeypatch):
    def before(_, operation):
        if operation.method == "Search":
            raise Refusal("no searches")

    plugins.install(tmp_path / "site", hooks.ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(hooks.Spy, "before", before)
    with (
        serving(tmp_path / "data", store="memory:", hooks=("spy",)) as (server, _),
        Client(server.address) as client,
    ):
        for _ in range(3):
            with pytest.raises(PermissionDeniedError, match="no searches"):
                client.search("word")


def test_a_search_in_a_forked_child_ends(client, server, tenant):
    client.add("word")
    command = [sys.executable, "-c", FORKING, server.address, tenant]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True)
    child, parent = done.stdout.splitlines()
    assert child.startswith("child ")
    assert parent == "parent 1"


def test_search_many_answers_each_search_before_it_asks_for_the_next(client, server, tenant):
    client.upsert({"id": f"word{n}", "content": f"word{n} word{n + 1}"} for n in (0, 2, 4))
    answers = []

    def source():
        for n in range(3):
            assert len(answers) == n
            yield f"word{2 * n}"

    for hits in client.search_many(source()):
        answers += [hit.memory.id for hit in hits]
    assert answers == ["word0", "word2", "word4"]

    async def converse():
        answered = asyncio.Semaphore()

        async def waiting():
            for query in answers:
                await answered.acquire()
                yield query

        found = []
        async with asyncio.timeout(60), AsyncClient(server.address, tenant=tenant) as other:
            async for hits in other.search_many(waiting()):
                found.append(hits[0].memory.id)
                answered.release()
        return found

    assert asyncio.run(converse()) == answers
