import asyncio

import pytest

from memoryd import (
    AsyncClient,
    FailedPreconditionError,
    InvalidArgumentError,
    Memory,
    NotFoundError,
)


@pytest.fixture
def run(server, tenant):
    def run(work):
        # Made outside the loop, as a module's global would be.
        client = AsyncClient(server.address, tenant=tenant)

        async def main():
            async with client:
                return await work(client)

        return asyncio.run(main())

    return run


def test_every_shape_of_call_works_under_asyncio(run, tmp_path):
    async def source():
        for n in range(20):
            await asyncio.sleep(0)
            yield Memory(f"word{n}", id=str(n))

    async def work(client):
        assert (await client.upsert(source(), batch_bytes=1)).count == 20
        found = await asyncio.gather(*(client.search(f"word{n}") for n in range(20)))
        assert [hits[0].memory.id for hits in found] == [str(n) for n in range(20)]
        assert [hits[0].memory.id async for hits in client.search_many(["word3"])] == ["3"]
        await client.save_snapshot(tmp_path / "saved")
        assert await client.delete("3") == 1
        await client.restore_snapshot(tmp_path / "saved", replace=True)
        assert len([memory async for memory in client.list()]) == 20

    run(work)


def test_errors_keep_their_type_and_reason(run):
    async def work(client):
        with pytest.raises(NotFoundError) as raised:
            await client.with_options(space="unknown").search("text")
        assert raised.value.reason == "SPACE_NOT_FOUND"
        with pytest.raises(InvalidArgumentError):
            await client.upsert([{}] + [Memory("x" * 500_000)] * 20)

    run(work)


def test_an_endless_upsert_shares_the_loop_and_can_be_cancelled(run):
    async def work(client):
        upsert = asyncio.create_task(client.upsert(iter(lambda: Memory("x"), None), batch_bytes=1))
        while await client.count() < 5:
            await asyncio.sleep(0.01)
        upsert.cancel()
        with pytest.raises(asyncio.CancelledError):
            await upsert

    run(work)


def test_the_blocking_client_works_inside_a_running_loop(run, client):
    async def work(_):
        client.upsert([Memory("text", id="a")])
        return [memory.id for memory in client.list()]

    assert run(work) == ["a"]


def test_a_client_closed_before_its_first_call_does_not_connect(run):
    async def work(client):
        await client.close()
        await client.count()

    with pytest.raises(FailedPreconditionError, match="the client is closed"):
        run(work)
