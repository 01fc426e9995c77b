"""Two replicas on one PostgreSQL, under concurrent writers, while things break."""

import random
import time
from contextlib import contextmanager
from functools import partial

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from memoryd.v1.memory_pb2 import Filter
from memoryd.v1.memory_service_pb2 import SearchRequest
from memoryd_conformance.api import KEYWORD, Api, delete, details, ids, memory, put, refused
from memoryd_conformance.process import connect
from memoryd_conformance.threads import meanwhile, together
from support.operating import command
from support.waiting import eventually

WRITERS = 3
# Seconds before a caller leaves a stalled replica for the other.
PATIENCE = 3
PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class Load:
    """Each commit of a writer rewrites two memories, replaces two, and adds one with no id."""

    def __init__(self, channels):
        self.apis = [Api(channel, "tenant") for channel in channels]
        for api in self.apis:
            api.options |= {"timeout": PATIENCE, "wait_for_ready": False}
        self.preferred = [0, 1]
        self.acknowledged = [0] * WRITERS
        self._failed = False

    def call(self, work, first):
        """As a client behind a load balancer does: it tries again, on any replica."""
        give_up_at = time.monotonic() + 120
        while True:
            try:
                return work(self.apis[self.preferred[first % len(self.preferred)]])
            except grpc.RpcError as error:
                if error.code() not in PASSING or time.monotonic() > give_up_at:
                    raise
            first += 1
            time.sleep(0.02)

    def write(self, writer, n):
        fields = {"scope": f"/sets/{writer}", "source": str(n), "content": f"word round{n}"}
        names = [f"{writer}-{name}" for name in ("a", "b", f"{n}-c", f"{n}-d")]
        mutations = [
            *(put(memory(name, **fields)) for name in names),
            *(delete(f"{writer}-{n - 1}-{name}") for name in "cd"),
            put(memory(scope=f"/trail/{writer}")),
        ]

        def commit(api):
            return api.commit(*mutations, request_id=f"{writer}-{n}")

        # Once: the request races itself on both replicas.
        first, second = together(partial(self.call, commit), (0, 1))
        assert first == second
        self.acknowledged[writer] = n
        # Fresh: the new word is in the index of whichever replica is asked.
        own = Filter(scopes=[fields["scope"]])
        hits = self.call(lambda api: api.search(f"round{n}", mode=KEYWORD, filter=own), n)
        assert sorted(ids(hits)) == sorted(names)

    def read(self, n):
        writer = random.randrange(WRITERS)
        own, known = Filter(scopes=[f"/sets/{writer}"]), self.acknowledged[writer]
        for look in (
            lambda api: api.list(own),
            lambda api: [hit.memory for hit in api.search(vector=[1, 0], filter=own)],
            lambda api: [hit.memory for hit in api.search("word", mode=KEYWORD, filter=own)],
        ):
            rounds = [int(each.source) for each in self.call(look, n)]
            if known or rounds:
                # Atomic and fresh: one whole set, and no older than what was acknowledged.
                assert rounds == [max(known, *rounds, 0)] * 4

    def goes_on(self):
        goal = [n + 3 for n in self.acknowledged]
        eventually(lambda: self._failed or min(map(int.__sub__, self.acknowledged, goal)) >= 0)

    def _watched(self, step, n):
        try:
            step(n)
        except BaseException:
            self._failed = True
            raise

    @contextmanager
    def running(self):
        steps = [self.read, *(partial(self.write, writer) for writer in range(WRITERS))]
        with meanwhile(*(partial(self._watched, step) for step in steps)):
            self.goes_on()
            yield
            self.goes_on()

    def trails(self):
        """For each replica, how many commits of each writer it shows."""
        return [
            [
                self.call(partial(Api.count, filter=Filter(scopes=[f"/trail/{writer}"])), replica)
                for writer in range(WRITERS)
            ]
            for replica in (0, 1)
        ]


@pytest.fixture
def load(replicas):
    with connect(replicas[0]) as first, connect(replicas[1]) as second:
        yield Load([first, second])


def assert_settled(load, replicas):
    assert load.trails() == [load.acknowledged] * 2
    for replica in replicas:
        verdict = command("verify", "--server", replica.address, "--tenant", "tenant")
        assert "0 missing, 0 stray, 0 outdated" in verdict
        assert "Traceback" not in replica.log


def test_fresh_once_and_atomic_while_a_replica_is_killed(load, replicas):
    with load.running():
        for replica in replicas:
            replica.kill()
            load.goes_on()
            replica.start()
            load.goes_on()
    assert_settled(load, replicas)


@pytest.mark.parametrize("ending", ["resumes", "dies"])
def test_fresh_once_and_atomic_while_an_applier_is_paused_in_mid_batch(load, replicas, ending):
    stalled = replicas[0]
    with load.running():
        (stalled.data / "pause").touch()
        eventually((stalled.data / "paused").exists)
        load.preferred = [1]
        # The memories in the rest of its batch are rewritten or deleted meanwhile.
        load.goes_on()
        load.call(lambda api: api.upsert(memory("late", "late"), request_id="late"), 0)
        waiting = load.apis[0].memories.Search(
            SearchRequest(query="late"), metadata=[("x-tenant-id", "tenant")]
        )
        if ending == "dies":
            stalled.kill()
        (stalled.data / "pause").unlink()
        if ending == "dies":
            stalled.start()
        else:
            assert ids(next(waiting).hits) == ["late"]
        load.preferred = [0, 1]
    assert_settled(load, replicas)


def test_fresh_once_and_atomic_while_the_database_crashes_and_restarts(load, replicas, postgres):
    with load.running():
        for _ in range(2):
            postgres.stop()
            postgres.start()
            load.goes_on()
    assert_settled(load, replicas)


def test_an_outage_of_the_store_is_reported_and_passes_by_itself(load, replicas, postgres):
    def health(replica):
        with connect(replica) as channel:
            answer = HealthStub(channel).Check(HealthCheckRequest())
        return answer.ServingStatus.Name(answer.status)

    first, second = load.apis
    first.options["timeout"] = second.options["timeout"] = 60
    first.upsert(memory("before"))
    postgres.stop()
    try:
        eventually(lambda: list(map(health, replicas)) == ["NOT_SERVING"] * 2)
        assert command("health", "--server", replicas[0].address, status=1) == "NOT_SERVING\n"
        with refused("BACKEND_UNAVAILABLE", code="UNAVAILABLE"):
            first.upsert(memory("during"))
        with pytest.raises(grpc.RpcError) as caught:
            second.search(vector=[1, 0])
        assert caught.value.details() == "the store is unavailable"
        assert details(caught.value)[1].retry_delay.ToMilliseconds() > 0
    finally:
        postgres.start()
    eventually(lambda: list(map(health, replicas)) == ["SERVING"] * 2)
    assert command("health", "--server", replicas[0].address) == "SERVING\n"
    first.upsert(memory("after"))
    assert ids(second.search(vector=[1, 0])) == ["before", "after"]
