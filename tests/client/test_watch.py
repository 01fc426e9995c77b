import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from memoryd import (
    AsyncClient,
    Client,
    DeadlineExceededError,
    Edge,
    InvalidArgumentError,
    Link,
    Memory,
    OutOfRangeError,
    UnavailableError,
)


def events(change):
    return [(event.kind, event.id) for event in change.events]


def test_a_watch_yields_each_revision_from_its_start(client):
    client.add("before", id="before")
    with client.watch({"tags": "x"}) as watch:
        both = [Memory("text", id=id, tags=["x"]) for id in "ab"]
        revision = client.commit([*both, Memory("other"), Link("a", "b")]).revision
        change = next(watch)
        assert (change.revision, change.token) == (revision, watch.token)
        assert events(change) == [("put", "a"), ("put", "b"), ("linked", "a")]
        assert change.events[0].memory == client.get("a")
        assert change.events[2].edge == Edge("a", "b")
        client.unlink("a", "b")
        assert events(next(watch)) == [("unlinked", "a")]
        client.update("a", tags=[])
        client.delete("b")
        assert events(next(watch)) + events(next(watch)) == [("left", "a"), ("deleted", "b")]
    assert list(watch) == []


def test_a_revision_larger_than_a_message_comes_whole(client):
    with client.watch() as watch:
        client.commit(Memory("x" * 900_000, id=str(n)) for n in range(6))
        assert len(next(watch).events) == 6


def test_a_watch_goes_on_from_a_token_or_a_snapshot(client, tmp_path):
    client.add("text", id="a")
    snapshot = client.save_snapshot(tmp_path / "saved")
    client.add("text", id="b")
    client.add("text", id="c")
    with client.watch(token=snapshot.watch_token) as watch:
        assert events(next(watch)) == [("put", "b")]
    with client.watch(token=watch.token) as watch:
        assert events(next(watch)) == [("put", "c")]
    with pytest.raises(InvalidArgumentError):
        client.watch({"tags": "another filter"}, token=watch.token)
    client.restore_snapshot(tmp_path / "saved", replace=True)
    with pytest.raises(OutOfRangeError):
        client.watch(token=watch.token)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_watch_misses_and_repeats_nothing_across_a_restart(own_server, end):
    with Client(own_server.address) as client, client.watch() as watch:
        client.add("text", id="a")
        assert events(next(watch)) == [("put", "a")]
        client.add("text", id="b")
        getattr(own_server, end)()
        own_server.start()
        client.add("text", id="c")
        assert events(next(watch)) + events(next(watch)) == [("put", "b"), ("put", "c")]


def test_a_watch_reports_a_server_that_stays_down_or_silent(own_server):
    with Client(own_server.address, retry_for=0.2) as client, client.watch() as watch:
        own_server.kill()
        with pytest.raises(UnavailableError):
            next(watch)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.1) as client,
        pytest.raises(DeadlineExceededError),
    ):
        client.watch()


@pytest.mark.parametrize("end", [lambda _, watch: watch.cancel(), lambda client, _: client.close()])
def test_another_thread_can_end_a_waiting_watch(client, end):
    watch = client.watch()
    with ThreadPoolExecutor(1) as thread:
        changes = thread.submit(list, watch)
        with pytest.raises(TimeoutError):
            changes.result(0.1)
        end(client, watch)
        assert changes.result() == []


def test_idle_asyncio_watches_hold_no_thread_and_survive_an_interrupted_wait(server, tenant):
    async def ids(watch):
        return [event.id async for change in watch for event in change.events]

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with AsyncClient(server.address, tenant=tenant) as client:
            cancelled, closed = [await client.watch({"tags": "unused"}) for _ in range(2)]
            idle = [asyncio.create_task(ids(each)) for each in (cancelled, closed)]
            async with await client.watch() as watch:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(anext(watch), 0.05)
                await client.upsert([Memory("text", id="a")])
                assert events(await anext(watch)) == [("put", "a")]
            cancelled.cancel()
            assert await idle[0] == []
        assert await idle[1] == []

    asyncio.run(main())
