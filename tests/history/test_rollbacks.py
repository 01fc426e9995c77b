"""The database goes back in time while servers run, and no answer comes from what it lost."""

import os
import random
import time
from copy import deepcopy
from itertools import count

import grpc
import pytest

from memoryd import Client
from memoryd.v1 import artifact_service_pb2, history_service_pb2, usage_service_pb2
from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import KEYWORD, VECTOR, ids, memory, outcome, refused, where
from memoryd_conformance.threads import meanwhile
from memoryd_server.engine.follower import Follower
from memoryd_server.engine.keys import LEASE_SECONDS, Keys
from memoryd_server.engine.reembedding import Reembedding
from memoryd_server.engine.staging import Staging
from memoryd_server.indexes.qdrant.backend import Filter as Points
from memoryd_server.model.keys import Role
from support.operating import QDRANT_URL
from support.plugins import HashedEmbedder
from support.waiting import eventually

INDEXES = {"embedded": "embedded", "qdrant-local": "qdrant://:memory:", "edge": "qdrant-edge"}
if QDRANT_URL:
    INDEXES["qdrant-server"] = QDRANT_URL
every_index = pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)

SECRET = where("metadata.secret", eq=True)
BOB = Filter(scopes=["/bob"])


def found(api, word):
    return sorted(ids(api.search(word, mode=KEYWORD, limit=1000)))


def gone():
    return refused("NO_LONGER_KEPT", code="OUT_OF_RANGE")


@every_index
@pytest.mark.parametrize("size", [2, 3])
def test_a_tenant_that_gets_a_lost_spaces_number_sees_nothing_of_it(database, replica, index, size):
    with replica(index=index) as tenant:
        backup = database.backup()
        tenant("a").upsert(*(memory(str(n), metadata={"secret": True}) for n in range(50)))
        assert tenant("a").count(SECRET) == 50
        database.restore(backup)
        tenant("b").upsert(memory("own", vector=[1] * size, metadata={"secret": True}))
        assert (tenant("b").count(SECRET), tenant("a").count(SECRET)) == (1, 0)
        if backend := getattr(tenant.engine.index, "backend", None):
            # Its own memory and marker.
            assert sum(backend.count(each, [Points()])[0] for each in backend.sizes()) == 2


@every_index
@pytest.mark.parametrize("restart", [False, True])
def test_a_write_in_the_place_of_a_lost_one_is_found_and_purged(database, replica, index, restart):
    def lose_a_commit(api):
        # So many that the embedded index keeps a checkpoint.
        api.upsert(*(memory(str(n), "hay") for n in range(300)))
        backup = database.backup()
        api.upsert(memory("lost", "Alice likes tea", scope="/alice"))
        # A repeated search comes to rely on the cache, and on what it remembers of the space.
        assert [found(api, "tea") for _ in range(3)] == [["lost"]] * 3
        return backup

    def write_again(api):
        api.upsert(memory("bob", "Bob is allergic to peanuts", scope="/bob"))

    def check(api):
        assert (found(api, "peanuts"), found(api, "tea")) == (["bob"], [])
        assert api.purge(BOB).deleted_count == 1
        assert api.get("bob") == []

    with replica(index=index) as tenant:
        backup = lose_a_commit(tenant())
        if not restart:
            database.restore(backup)
            write_again(tenant())
            return check(tenant())
    database.restore(backup)
    with pytest.MonkeyPatch.context() as patch:
        # This server stops before its index hears of the write.
        patch.setattr(Follower, "catch_up", lambda *_: 0)
        with replica(index=index) as tenant:
            write_again(tenant())
    with replica(index=index) as tenant:
        return check(tenant())


@every_index
def test_a_lost_delete_that_only_another_replica_saw_hides_nothing(database, replica, index):
    with replica(index=index) as first, replica(index=index) as second:
        first().upsert(memory("a", "kept"), memory("b", "kept"))
        assert [found(first(), "kept") for _ in range(3)] == [["a", "b"]] * 3
        backup = database.backup()
        second().delete("a")
        assert found(second(), "kept") == ["b"]
        database.restore(backup)
        for tenant in (first, second):
            assert tenant().count(where("content", eq="kept")) == 2
            assert found(tenant(), "kept") == ["a", "b"]


@every_index
def test_a_lost_commit_that_is_indexed_late_misleads_no_replica(database, replica, index):
    with replica(index=index) as late, replica(index=index) as other:
        late().upsert(memory("a", "kept"))
        assert found(late(), "kept") == found(other(), "kept") == ["a"]
        backup, backlog, waiting = database.backup(), late.engine.follower.backlog, []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(backlog, "add", waiting.append)
            late().delete("a")
        database.restore(backup)
        backlog.add(*waiting)
        eventually(lambda: not backlog.lag())
        for tenant in (other, late):
            assert tenant().count(where("content", eq="kept")) == 1


def going_back(database, backup_at, restore_at):
    """A function that takes a backup at one of its calls, and restores it at a later one."""
    calls, backups = count(1), []

    def step():
        if (call := next(calls)) == backup_at:
            backups.append(database.backup())
        elif call == restore_at:
            database.restore(backups.pop())

    return step


def test_a_snapshot_is_restored_whole_though_the_database_loses_a_part(database, replica):
    with replica() as tenant, pytest.MonkeyPatch.context() as patch:
        api, copy = tenant(), tenant("copy")
        api.upsert(memory("a"), memory("b"))
        api.upsert(memory("a", "again"))
        api.rate("a")
        step, add = going_back(database, 3, 4), Staging.add
        patch.setattr(Staging, "add", lambda *given: (step(), add(*given)))
        copy.restore(api.save())
        assert copy.everything() == api.everything()


def test_a_reembed_copies_again_what_the_database_lost(database, replica):
    step = going_back(database, 2, 3)

    class Embedder(HashedEmbedder):
        def embed(self, texts):
            step()
            return super().embed(texts)

    with replica() as tenant:
        tenant().upsert(*(memory(str(n), str(n)) for n in range(400)))
        work = Reembedding(tenant.engine.store, Embedder(3), True, lambda *_: None)
        assert work.run("default", "default") == len(tenant().list()) == 400


def test_an_idle_index_lets_go_of_what_the_database_lost(database, replica):
    with replica() as idle, replica() as busy:
        busy().upsert(memory("a"))
        backup = database.backup()
        busy().upsert(memory("lost"))
        assert found(idle(), "text") == ["a", "lost"]
        database.restore(backup)
        busy().delete("a")
        with idle.engine.store.read("default") as reader:
            space = reader.space("default")
        eventually(lambda: idle.engine.index.held(space.number) == space.position)


@pytest.mark.parametrize("revocations", [0, 1, 2])
def test_a_lost_key_and_one_revoked_in_its_place_are_refused(database, replica, revocations):
    with replica() as tenant:
        keys = Keys(tenant.engine.store)
        made = [keys.create(Role.admin, None, (), "") for _ in range(3)]
        backup = database.backup()
        made.append(keys.create(Role.admin, None, (), ""))
        apis = [tenant().with_key(token) for _, token in made]
        assert [api.count() for api in apis] == [0] * 4
        database.restore(backup)
        keys.revoke([key.id for key, _ in made[:revocations]])
        time.sleep(LEASE_SECONDS)
        wanted = ["UNAUTHENTICATED"] * revocations + [0] * (3 - revocations) + ["UNAUTHENTICATED"]
        assert [outcome(api.count) for api in apis] == wanted


@pytest.mark.parametrize("lost_space", ["default", "side"])
def test_a_watch_does_not_resume_past_changes_that_it_never_saw(database, replica, lost_space):
    with replica() as tenant:
        api = tenant()
        api.upsert(*(memory(str(n)) for n in range(10)))
        with api.watch() as watch:
            before = watch.token
        backup = database.backup()
        for n in range(5):
            api.upsert(memory(f"lost {n}"), space=lost_space)
        with api.watch() as watch:
            tokens = watch.token, api.save_with_token()[1]
        database.restore(backup)
        revision = [api.delete(str(n)).revision for n in range(10)][-1]
        for token in tokens:
            with gone():
                api.watch(token=token)
        with api.watch(token=before) as watch:
            assert watch.story(revision) == [[f"deleted {n}"] for n in range(10)]


def test_a_watch_from_before_a_space_misses_none_of_its_first_writes(database, replica):
    with replica() as tenant:
        api, backup = tenant(), database.backup()
        api.upsert(memory("lost"), space="side")
        with api.watch() as watch:
            token = watch.token
        database.restore(backup)
        api.upsert(memory("first"))
        with gone():
            api.watch(token=token)


def test_an_open_watch_ends_when_the_database_goes_back(database, replica):
    with replica() as tenant:
        api = tenant()
        api.upsert(memory("a"))
        backup = database.backup()
        with api.watch() as watch:
            assert watch.story(api.upsert(memory("lost")).revision) == [["put lost"]]
            database.restore(backup)
            api.delete("a")
            with pytest.raises(grpc.RpcError) as caught:
                watch.parts()
        # PostgreSQL's lost connection may come first.
        assert caught.value.code().name in ("OUT_OF_RANGE", "UNAVAILABLE")
        with gone():
            api.watch(token=watch.token)


def test_page_tokens_fit_only_their_own_history(database, replica):
    with replica() as tenant:
        api = tenant()
        for n in range(2):
            api.upsert(*(memory(id, str(n), scope=f"/{id}", tags=[id]) for id in "ab"))
            api.rate("a")
            api.upload(str(n))
        listings = [
            (api.memories.List, pb.ListRequest()),
            (api.memories.List, pb.ListRequest(order=pb.LIST_ORDER_IMPORTANCE)),
            (api.memories.ListScopes, pb.ListScopesRequest()),
            (api.memories.ListTags, pb.ListTagsRequest()),
            (api.history.ListVersions, history_service_pb2.ListVersionsRequest(id="a")),
            (api.usage.ListFeedback, usage_service_pb2.ListFeedbackRequest(id="a")),
            (api.files.ListArtifacts, artifact_service_pb2.ListArtifactsRequest()),
        ]

        def second_pages():
            for call, first in listings:
                request = deepcopy(first)
                request.page_size = 1
                request.page_token = call(request, **api.options).next_page_token
                assert request.page_token
                yield call, request

        sound, backup = list(second_pages()), database.backup()
        api.upsert(memory("lost"))
        lost = list(second_pages())
        database.restore(backup)
        api.upsert(memory("other"))
        for call, request in sound:
            call(request, **api.options)
        for call, request in lost:
            with refused("INVALID_PAGE_TOKEN"):
                call(request, **api.options)


WORDS, SCOPES, TENANTS = ["tea", "nuts", "figs"], ["/x", "/y"], ["a", "b"]


def write_at_random(rng, api, held):
    """`held` has each id's word and scope. Each text also names its tenant."""
    chosen = {str(rng.randrange(12)) for _ in range(rng.choice([1, 1, 3, 20]))}
    match rng.choices(["put", "delete", "purge", "drop", "restore"], [8, 3, 1, 1, 1])[0]:
        case "put":
            new = {id: (rng.choice(WORDS), SCOPES[int(id) % 2]) for id in sorted(chosen)}
            api.upsert(
                *(
                    memory(id, word, scope=scope, metadata={"word": word, "owner": api.tenant})
                    for id, (word, scope) in new.items()
                )
            )
            held.update(new)
        case "delete":
            stored = sum(bool(held.pop(id, None)) for id in chosen)
            assert api.delete(*chosen).deleted_count == stored
        case "purge":
            word = rng.choice(WORDS)
            doomed = [held.pop(id) for id in list(held) if held[id][0] == word]
            assert api.purge(where("metadata.word", eq=word)).deleted_count == len(doomed)
        case "drop":
            api.drop_space("default")
            held.clear()
        case "restore":
            api.restore(api.save(), replace=True)


def read_at_random(rng, api, held):
    word, scope = rng.choice(WORDS), rng.choice(SCOPES)
    worded = sorted(id for id in held if held[id][0] == word)
    scoped = sorted(id for id in held if held[id][1] == scope)
    reads = [
        lambda: (found(api, word), worded),
        lambda: (api.count(where("metadata.word", eq=word)), len(worded)),
        lambda: (sorted(ids(api.list(Filter(scopes=[scope])))), scoped),
        lambda: (sorted(ids(api.search(vector=[1, 0], mode=VECTOR, limit=99))), sorted(held)),
    ]
    for read in rng.choices(reads, k=3):
        answer, right = read()
        assert answer == right


@every_index
def test_random_rollbacks_under_two_replicas_give_no_wrong_answer(database, replica, index):
    rng = random.Random(os.environ.get("MEMORYD_TEST_SEED", "0"))
    rounds = int(12 * float(os.environ.get("MEMORYD_TEST_SCALE", "1")))
    with replica(index=index) as first, replica(index=index) as second:
        replicas, state = [first, second], {tenant: {} for tenant in TENANTS}

        def pry(number):
            """Calls that are under way while the database goes back."""
            api = replicas[number % 2](TENANTS[number // 2 % 2])
            foreign = Filter(none_of=[where("metadata.owner", eq=api.tenant)])
            assert outcome(lambda: api.count(foreign)) in (0, "UNAVAILABLE")
            time.sleep(0.02)

        backups = [(database.backup(), deepcopy(state))]
        with meanwhile(pry):
            for _ in range(rounds):
                for _ in range(rng.randrange(1, 8)):
                    tenant = rng.choice(TENANTS)
                    write_at_random(rng, rng.choice(replicas)(tenant), state[tenant])
                    if rng.random() < 0.6:
                        read_at_random(rng, rng.choice(replicas)(tenant), state[tenant])
                    if rng.random() < 0.2:
                        backups.append((database.backup(), deepcopy(state)))
                # Any backup, so also one from a history that was given up.
                backup, then = rng.choice(backups[-3:])
                database.restore(backup)
                state = deepcopy(then)
                for tenant in rng.sample(TENANTS, rng.randrange(3)):
                    read_at_random(rng, rng.choice(replicas)(tenant), state[tenant])
        for each in replicas:
            for tenant in TENANTS:
                read_at_random(rng, each(tenant), state[tenant])
                with Client(each.address, tenant=tenant) as client:
                    assert client.verify_index().sound
