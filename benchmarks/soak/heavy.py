"""The heavy calls of one tenant. Each gets ready, pauses, works, and then says what it did."""

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from typing import Any, NamedTuple

import grpc
import numpy as np

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.history_service_pb2 import WatchRequest
from memoryd.v1.history_service_pb2_grpc import HistoryServiceStub
from memoryd.v1.memory_pb2 import Condition, Filter, Memory, Scalar
from memoryd.v1.memory_service_pb2_grpc import MemoryServiceStub

_TIMEOUT_SECONDS = 900
_READERS, _WRITERS = 8, 16

Load = Iterator[str]


class Tenant(NamedTuple):
    # To the server, and to its replica. They are the same for a store that allows none.
    channels: list[grpc.Channel]
    name: str
    scale: float
    seconds: float

    def count(self, full: int) -> int:
        return max(round(full * self.scale), 2)

    def call(self, method: str, request: Any, replica: int = 0) -> Any:
        stub = HistoryServiceStub if method == "Watch" else MemoryServiceStub
        headers = (("x-tenant-id", self.name),)
        return getattr(stub(self.channels[replica]), method)(request, _TIMEOUT_SECONDS, headers)

    def upsert(self, memories: Iterable[Memory], each: int = 1000) -> None:
        rest = iter(memories)
        batches = iter(lambda: list(itertools.islice(rest, each)), [])
        requests = (pb.UpsertRequest(memories=b, request_id=uuid.uuid4().hex) for b in batches)
        list(self.call("Upsert", requests))

    def put(self, memory: Memory) -> None:
        self.call("Commit", pb.CommitRequest(mutations=[pb.Mutation(put=memory)]))

    def settle(self) -> None:
        """Waits until the index has all that was written."""
        for replica in (0, 1):
            list(self.call("Search", pb.SearchRequest(query="memory", limit=1), replica))

    def repeat(self, step: Callable[[int], object]) -> int:
        until, done = time.monotonic() + self.seconds, 0
        while time.monotonic() < until:
            step(done)
            done += 1
        return done


def _memories(count: int, size: int, **fields: Any) -> Iterator[Memory]:
    rng = np.random.default_rng(count)
    for number in range(count):
        vector = rng.standard_normal(size, np.float32).tolist()
        yield Memory(id=str(number), content=f"memory {number}", vector=vector, **fields)


def _slow_readers(method: str, tenant: Tenant) -> Load:
    count = tenant.count(400)
    tenant.upsert(_memories(count, 8, metadata_json=f'{{"a": "{"x" * 10**6}"}}'), each=8)
    tenant.settle()
    yield ""
    requests = {
        "Get": pb.GetRequest(ids=map(str, range(count))),
        "Search": pb.SearchRequest(vector=[1] * 8, limit=count),
    }

    def read(_: int) -> None:
        for _page in tenant.call(method, requests[method]):
            time.sleep(0.03)

    with ThreadPoolExecutor(_READERS) as pool:
        list(pool.map(read, range(_READERS)))
    yield f"{_READERS} slow readers, each of {count:,} memories of 1 MB"


def _deduplicated_commit(tenant: Tenant) -> Load:
    puts = [pb.Mutation(put=memory) for memory in _memories(tenant.count(10_000), 1536)]
    dedupe = pb.Dedupe(equal_text=True, min_similarity=0.95)
    request = pb.CommitRequest(mutations=puts, dedupe=dedupe, link_similarity=0.8)
    yield ""
    tenant.call("Commit", request)
    yield f"{len(puts):,} vectors of 1,536 numbers, with dedupe and linking"


def _purge(tenant: Tenant) -> Load:
    tenant.upsert(_memories(tenant.count(170_000), 384, scope="/gone"))
    tenant.settle()
    yield ""
    over = threading.Event()

    def write(_: int) -> None:
        while not over.wait(0.1):
            tenant.put(Memory(content="kept", vector=[1] * 384))

    with ThreadPoolExecutor(_WRITERS) as pool:
        writers = pool.map(write, range(_WRITERS))
        try:
            purged = tenant.call("Purge", pb.PurgeRequest(filter=Filter(scopes=["/gone"])), 1)
        finally:
            over.set()
        list(writers)
    yield f"{purged.deleted_count:,} memories, while {_WRITERS} of the tenant's users write"


def _watches(tenant: Tenant) -> Load:
    watches = []
    for number in range(tenant.count(4000)):
        request = WatchRequest(filter=Filter(scopes=[f"/users/{number}"]))
        watches.append(tenant.call("Watch", request))
        next(watches[-1])
    yield ""
    done = tenant.repeat(lambda _: tenant.put(Memory(content="a", scope="/other", vector=[1, 0])))
    if not all(watch.is_active() for watch in watches):
        raise ValueError("A watch has ended.")
    yield f"{done:,} writes to another scope, with {len(watches):,} watches open"
    for watch in watches:
        watch.cancel()


def _resending(tenant: Tenant) -> Load:
    memories = list(_memories(tenant.count(4000), 8))
    tenant.upsert(memories)
    yield ""
    done = tenant.repeat(lambda _: tenant.upsert(memories))
    yield f"the same {len(memories):,} memories, {done:,} times"


def _edits(tenant: Tenant) -> Load:
    filler, count = np.random.default_rng(0).bytes(100_000).hex(), tenant.count(1000)
    yield ""
    for number in range(count):
        metadata = f'{{"filler": "{filler}", "n": {number}}}'
        tenant.put(Memory(id="edited", content="a", vector=[1, 0], metadata_json=metadata))
    tenant.call("Delete", pb.DeleteRequest(ids=["edited"]))
    yield f"{count:,} edits of a memory of 200 KB, and its deletion"


def _date_ranges(tenant: Tenant) -> Load:
    def dated(memory: Memory) -> Memory:
        memory.metadata_json = f'{{"day": "{date(2026, 1, 1) + timedelta(int(memory.id) % 365)}"}}'
        return memory

    count = tenant.count(300_000)
    tenant.upsert(map(dated, _memories(count, 8)))
    tenant.settle()
    yield ""
    later = Filter(where=[Condition(field="metadata.day", gte=Scalar(text="2026-06-01"))])
    done = tenant.repeat(lambda _: tenant.call("Describe", pb.DescribeRequest(filter=later)))
    yield f"{done:,} counts by a range of date strings, over {count:,} memories"


LOADS: dict[str, Callable[[Tenant], Load]] = {
    "gets": partial(_slow_readers, "Get"),
    "searches": partial(_slow_readers, "Search"),
    "dedupe": _deduplicated_commit,
    "purge": _purge,
    "watches": _watches,
    "resending": _resending,
    "edits": _edits,
    "dates": _date_ranges,
}


class Heavy:
    """A process of its own, so that the quiet tenant's client does not wait for this one."""

    def __init__(self, addresses: list[str], scale: float, seconds: float) -> None:
        channels = list(map(grpc.insecure_channel, addresses))
        self._tenant = Tenant(channels, "", scale, seconds)
        self._load: Load = iter(())

    def prepare(self, name: str) -> None:
        self._load = LOADS[name](self._tenant._replace(name=f"{name}-{uuid.uuid4().hex}"))
        next(self._load)

    def work(self) -> str:
        return next(self._load)

    def finish(self) -> None:
        list(self._load)

    def close(self) -> None:
        for channel in self._tenant.channels:
            channel.close()
