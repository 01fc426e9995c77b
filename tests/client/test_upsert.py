import itertools
import threading

import numpy as np
import pytest

from memoryd import Client, InvalidArgumentError, Memory, UnavailableError

# Each memory fills a batch.
ONE_EACH = {"batch_bytes": 1}


def test_more_than_one_request_can_hold_is_stored(client):
    vector = np.ones(16_384, "f4")
    assert client.upsert(Memory(vector=vector) for _ in range(1100)).count == 1100
    assert client.purge(everything=True) == 1100


def test_an_upsert_of_nothing_stores_nothing(client):
    assert client.upsert([]).count == client.count() == 0


def test_an_endless_source_is_read_only_a_little_ahead_and_on_the_callers_thread(client):
    threads = []

    def endless():
        while True:
            threads.append(threading.current_thread())
            yield Memory("text")

    batches = client.upsert_batches(endless(), **ONE_EACH)
    assert [batch.start for batch in itertools.islice(batches, 10)] == list(range(10))
    batches.close()
    assert len(threads) <= 14
    assert set(threads) == {threading.current_thread()}


def test_rejections_by_client_and_server_carry_their_positions_in_the_input(client):
    good = [{"id": id, "vector": [1, 0]} for id in "abc"]
    memories = [good[0], {"tags": "x"}, {"vector": [1]}, None, good[1], {}, good[2]]
    [batch] = client.upsert_batches(memories, skip_invalid=True)
    assert batch.ids == ["a", "", "", "", "b", "", "c"]
    result = client.upsert(memories, skip_invalid=True, **ONE_EACH)
    assert result.count == client.count() == 3
    for rejections in (batch.rejections, result.rejections):
        assert [each.index for each in rejections] == [1, 2, 3, 5]
        assert rejections[1].reason == "VECTOR_SIZE_MISMATCH"
        assert rejections[1].message.startswith("vector has 1 numbers")


@pytest.mark.parametrize("bad", [{"tags": "x"}, {"content": "text", "importance": 7}])
def test_an_invalid_memory_ends_the_upsert_after_the_batches_before_it(client, bad):
    with pytest.raises(InvalidArgumentError, match=r"^memories\[6\]: "):
        client.upsert([Memory("text")] * 6 + [bad] + [Memory("text")] * 20, **ONE_EACH)
    assert client.count() == 6


def test_an_error_of_the_source_reaches_the_caller_once_sent_batches_are_settled(client):
    def failing():
        yield from [Memory("text")] * 3
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        client.upsert(failing(), **ONE_EACH)
    assert client.count() == 3


def test_each_memory_is_stored_once_across_a_kill(own_server):
    def memories():
        for n in range(60):
            if n == 30:
                own_server.kill()
                restart.start()
            # Without ids, a batch that was applied twice would show in the count.
            yield Memory(f"memory {n}")

    restart = threading.Thread(target=own_server.start)
    with Client(own_server.address, retry_for=120) as client:
        ids = [id for batch in client.upsert_batches(memories(), **ONE_EACH) for id in batch.ids]
        restart.join()
        assert client.count() == 60
        assert [each.content for each in client.get_many(ids)] == [f"memory {n}" for n in range(60)]


def test_calls_wait_for_a_restart_only_as_long_as_told(own_server):
    own_server.kill()
    with Client(own_server.address, retry_for=0.1) as client:
        with pytest.raises(UnavailableError, match=own_server.address):
            client.upsert([Memory("text")])
        with pytest.raises(UnavailableError, match=own_server.address):
            client.add("text")
        restart = threading.Thread(target=own_server.start)
        restart.start()
        client.with_options(retry_for=120).add("text")
        restart.join()
        assert client.count() == 1
