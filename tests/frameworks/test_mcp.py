import asyncio
import json
import subprocess
import sys

import pytest

pytest.importorskip("mcp", reason="the MCP server is tested by `make test-frameworks`")

from mcp import ClientSession, StdioServerParameters, stdio_client


@pytest.fixture
def talk(server, tenant):
    """Runs a conversation with `memoryd mcp` as a process."""

    async def run(conversation, flags):
        command = ["-m", "memoryd_server", "mcp", "--server", server.address, "--tenant", tenant]
        process = StdioServerParameters(command=sys.executable, args=[*command, *flags])
        async with stdio_client(process) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            return await conversation(session)

    return lambda conversation, *flags: asyncio.run(run(conversation, flags))


def test_a_model_remembers_recalls_updates_links_rates_and_forgets(talk, client):
    async def conversation(session):
        async def call(tool, **arguments):
            result = await session.call_tool(tool, arguments)
            assert not result.isError, result.content
            return result.structuredContent

        async def recall(query, **options):
            return [
                m["content"] for m in (await call("recall", query=query, **options))["memories"]
            ]

        pet = (await call("remember", content="Ann has a puppy", tags=["pets"]))["id"]
        tea = (await call("remember", content="Ann likes tea", kind="preference"))["id"]
        assert await call("remember", content="Ann likes tea") == {"id": tea, "already_known": True}
        assert await recall("dog", limit=1) == ["Ann has a puppy"]
        await call("update", id=pet, content="Ann has a kitten")
        assert await recall("Ann", tags=["pets"]) == ["Ann has a kitten"]
        await call("link", from_id=pet, to_id=tea)
        await call("feedback", id=pet, helped=True)
        await call("forget", id=tea)
        assert await recall("tea") == ["Ann has a kitten"]
        assert (await session.call_tool("remember", {"content": " "})).isError
        return pet, tea

    pet, tea = talk(conversation, "--scope", "/users/ann")
    stored = client.get(pet)
    assert (stored.scope, stored.usage.success_count) == ("/users/ann", 1)
    assert [(edge.from_id, edge.to_id) for edge in client.edges()] == [(pet, tea)]


def test_no_tool_reaches_outside_its_scope(talk, client):
    client.add("Ann likes tea", id="mine", scope="/users/ann")
    client.add("Anna likes tea", id="hers", scope="/users/anna")
    before = client.get("hers")

    async def conversation(session):
        found = await session.call_tool("recall", {"query": "tea"})
        assert [each["id"] for each in found.structuredContent["memories"]] == ["mine"]
        for tool, arguments in [
            ("update", {"id": "hers", "content": "changed"}),
            ("forget", {"id": "hers"}),
            ("feedback", {"id": "hers", "helped": False}),
            ("link", {"from_id": "mine", "to_id": "hers"}),
            ("link", {"from_id": "hers", "to_id": "mine"}),
        ]:
            result = await session.call_tool(tool, arguments)
            assert result.isError
            assert "no memory has the id 'hers'" in result.content[0].text

    talk(conversation, "--scope", "/users/ann")
    assert (client.get("hers"), list(client.edges())) == (before, [])


def test_read_only_offers_only_recall(talk):
    listed = talk(lambda session: session.list_tools(), "--read-only")
    assert [tool.name for tool in listed.tools] == ["recall"]


@pytest.mark.parametrize("name", ["scope", "tag"])
def test_an_unknown_argument_is_refused(talk, name):
    result = talk(lambda session: session.call_tool("recall", {"query": "tea", name: "/"}))
    assert result.isError
    assert f"no argument '{name}'" in result.content[0].text


@pytest.mark.parametrize("reads_the_answer", [True, False])
def test_it_exits_quietly_when_its_client_leaves(server, tenant, reads_the_answer):
    command = ["-m", "memoryd_server", "mcp", "--server", server.address, "--tenant", tenant]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    with subprocess.Popen([sys.executable, *command], text=True, **pipes) as process:
        if not reads_the_answer:
            process.stdout.close()
        print(json.dumps(request), file=process.stdin, flush=True)
        if reads_the_answer:
            assert "result" in json.loads(process.stdout.readline())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
