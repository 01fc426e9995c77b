"""The caches themselves, and the arrays in them."""

import signal
from contextlib import closing

import numpy as np
import pytest

from memoryd_server import adapters
from memoryd_server.caches import redis as redis_cache
from memoryd_server.caches.arrays import ArrayCache
from memoryd_server.errors import SetupError
from memoryd_server.settings import Settings
from support.waiting import eventually


def opened(url, **settings):
    return closing(adapters.open_cache(Settings(None, cache=url, **settings)))


def test_an_entry_lasts_as_long_as_the_ttl(cache):
    with opened(cache) as lasting, opened(cache, cache_ttl=0.01) as brief:
        lasting.put(b"lasting", b"1")
        brief.put(b"brief", b"2")
        eventually(lambda: brief.get(b"brief") is None)
        assert lasting.get(b"lasting") == b"1"


def test_the_memory_cache_keeps_to_its_size():
    with opened("memory", cache_mib=1) as cache:
        for n in range(20):
            cache.put(bytes([n]), bytes(100_000))
        cache.put(b"too large", bytes(2**20))
        assert [n for n in range(20) if cache.get(bytes([n]))] == list(range(10, 20))
        assert cache.get(b"too large") is None


def test_no_entry_serves_another_store_or_tenant(cache):
    with opened(cache) as shared:

        def recall(store, tenant, number):
            arrays = ArrayCache(shared, store)
            return arrays.recall(tenant, ("q",), "<i8", lambda: [np.array([number])])[0].tolist()

        askers = [("a", "bc"), ("ab", "c"), ("a", "c"), ("a", "bc")]
        assert [recall(*asker, n) for n, asker in enumerate(askers)] == [[0], [1], [2], [0]]


def test_a_damaged_value_is_a_miss(redis):
    with opened(redis.url) as cache:
        arrays, numbers = ArrayCache(cache, "store"), iter(range(1000))

        def recall(question="q"):
            return arrays.recall("t", (question,), "<i8", lambda: [np.array([next(numbers)])])[0][0]

        recall()
        (key,) = redis.client.keys()
        good = redis.client.get(key)
        recall("another")
        (stray,) = redis.client.mget(set(redis.client.keys()) - {key})
        flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
        for number, value in enumerate([b"", good[:-1], good + b"\0", stray, *flipped], 2):
            redis.client.set(key, value)
            assert recall() == recall() == number


def test_a_hung_redis_is_asked_once_and_then_left_alone(redis, monkeypatch):
    monkeypatch.setattr(redis_cache, "_PAUSE_SECONDS", 3600)
    redis.process.send_signal(signal.SIGSTOP)
    with opened(redis.address) as cache:
        assert cache.get(b"key") is None
        redis.process.send_signal(signal.SIGCONT)
        cache.put(b"key", b"value")
    assert redis.client.keys() == []


def test_redis_is_used_again_once_it_is_back(redis, monkeypatch):
    monkeypatch.setattr(redis_cache, "_PAUSE_SECONDS", 0.01)
    with opened(redis.url) as cache:
        cache.put(b"key", b"value")
        redis.close()
        assert cache.get(b"key") is None
        redis.start()
        eventually(lambda: cache.put(b"key", b"again") or cache.get(b"key") == b"again")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cache": "memcached://u:hunter2@host"}, "--cache cannot be 'memcached'"),
        ({"cache": "redis://u:hunter2@127.0.0.1:port"}, "must be a Redis URL"),
        ({"cache": "redis://127.0.0.1?pasword=hunter2"}, "must be a Redis URL"),
        ({"cache_ttl": 0}, "--cache-ttl"),
        ({"cache_ttl": float("nan")}, "--cache-ttl"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(settings, words):
    with pytest.raises(SetupError, match=words) as caught:
        adapters.open_cache(Settings(None, **settings))
    assert "hunter2" not in str(caught.value)
