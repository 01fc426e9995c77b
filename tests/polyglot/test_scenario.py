"""One scenario, in every language, against a real server."""

import json
import math

import pytest
from grpc import StatusCode

from clients.drivers import LANGUAGES, CallFailed, Driver
from memoryd.v1 import error_pb2 as reasons
from memoryd.v1.memory_service_pb2 import SEARCH_MODE_HYBRID, SEARCH_MODE_VECTOR

pytestmark = pytest.mark.clients

BIG = 2**53 + 1
AWKWARD = {
    "content": 'Zoë 記憶 \U0001f9e0 e\u0301 \u05e9\u05dc\u05d5\u05dd \u2028 <&> "\\\n\0',
    "metadata": {
        "big": BIG,
        "ends": [-BIG, 2**63 - 1, -(2**63), 2**64 - 1, 0],
        "fractions": [0.1, -2.5e-300, 1.7976931348623157e308],
        "digits": f'"{BIG}" \\ {BIG}',
        "鍵 \U0001f511": {"": None, "yes": True, "none": [], "__proto__": {"a": 1}},
    },
}


def angle(n):
    return [math.cos(n / 10), math.sin(n / 10)]


def notes(count):
    """They have no ids, so that a batch which was applied twice would show in the count."""
    return [
        {"content": f"note {n}", "metadata": {"n": n}, "vector": angle(n)} for n in range(count)
    ]


def failure(driver, op, **fields):
    with pytest.raises(CallFailed) as caught:
        driver(op, **fields)
    return next(c for c in StatusCode if c.value[0] == caught.value.code), caught.value.reason


def exactly(value):
    """Python holds 1 and 1.0 equal, and their JSON does not."""
    return json.dumps(value, sort_keys=True)


@pytest.fixture
def driver(driver, server, tenant):
    driver.connect(server.address, tenant)
    return driver


def test_bulk_upsert_stores_each_memory_once_across_a_restart(driver, server, client):
    ids, restarts = [], []

    def acknowledge(batch):
        assert batch["start"] == len(ids)
        ids.extend(batch["ids"])
        if len(ids) >= 3000 and not restarts:
            server.kill()
            restarts.append(server.start())

    done = driver("upsert", acknowledge, memories=notes(10_000), batchBytes=128 * 1024)

    assert restarts
    assert done == {"count": 10_000, "rejected": []}
    assert client.count() == 10_000
    assert [each["metadata"]["n"] for each in driver("get", ids=ids)] == list(range(10_000))


def test_rejections_name_their_place_in_the_whole_input(driver, client):
    memories = notes(50)
    memories[3]["vector"] = memories[41]["vector"] = [1, 2, 3]

    done = driver("upsert", memories=memories, batchBytes=4096, skipInvalid=True, space="other")

    assert done == {"count": 48, "rejected": [3, 41]}
    assert client.with_options(space="other").count() == 48


def test_an_invalid_memory_ends_the_upsert_after_the_batches_before_it(driver, client):
    memories, ids = notes(100), []
    memories[43]["vector"] = [1, 2, 3]

    assert failure(
        driver,
        "upsert",
        on_progress=lambda batch: ids.extend(batch["ids"]),
        memories=memories,
        batchBytes=4096,
    ) == (StatusCode.INVALID_ARGUMENT, reasons.ERROR_REASON_VECTOR_SIZE_MISMATCH)
    assert len(ids) == client.count() == 40
    with pytest.raises(CallFailed, match=r"memories\[43\]"):
        driver("upsert", memories=memories, batchBytes=4096)


def test_an_upsert_of_nothing_succeeds(driver):
    assert driver("upsert", memories=[], batchBytes=4096) == {"count": 0, "rejected": []}


def test_search_obeys_filters_and_joins_words_with_vectors(driver):
    rows = [
        ("elsewhere", "/b", BIG, "walrus", 0),
        ("one-less", "/a", BIG - 1, "walrus", 0),
        ("near", "/a/deep", BIG, "otter", 1),
        ("worded", "/a", BIG, "walrus", 2),
        ("far", "/a", BIG + 1, "heron", 15),
    ]
    memories = [
        {"id": id, "scope": scope, "metadata": {"n": n}, "content": word, "vector": angle(turn)}
        for id, scope, n, word, turn in rows
    ]
    driver("upsert", memories=memories, batchBytes=4096)
    search = {"vector": angle(0), "scope": "/a", "field": "metadata.n", "least": BIG}

    by_vector = driver("search", query="", mode=SEARCH_MODE_VECTOR, **search)
    by_both = driver("search", query="walrus", mode=SEARCH_MODE_HYBRID, **search)

    assert by_vector == ["near", "worded", "far"]
    assert by_both == ["worded", "near", "far"]


def test_a_conflicting_commit_is_refused_with_its_reason(driver, client):
    first = driver("put", memory={"id": "a", "content": "first"}, expected=0)
    driver("put", memory={"id": "a", "content": "second"}, expected=first)

    for stale in (0, first):
        assert failure(driver, "put", memory={"id": "a", "content": "late"}, expected=stale) == (
            StatusCode.ABORTED,
            reasons.ERROR_REASON_REVISION_MISMATCH,
        )
    assert client.get("a").content == "second"


def test_a_tenant_sees_nothing_of_another(driver, server, tenant):
    memory = {"id": "a", "content": "mine", "metadata": {}}
    driver("upsert", memories=[memory], batchBytes=4096, space="private")
    driver("put", memory=memory)
    assert driver("get", ids=["a"]) == driver("get", ids=["a"], space="private") == [memory]

    driver.connect(server.address, f"not-{tenant}")

    assert driver("get", ids=["a"]) == []
    assert failure(driver, "get", ids=["a"], space="private") == (
        StatusCode.NOT_FOUND,
        reasons.ERROR_REASON_SPACE_NOT_FOUND,
    )


def test_a_watch_delivers_changes_in_order(driver, client):
    def change(token):
        assert token
        client.add(id="a", **AWKWARD)
        client.add("brief", id="b")
        client.delete("before")

    client.add("not seen until it goes", id="before")

    events = driver("watch", change, count=3)

    brief = {"id": "b", "content": "brief", "metadata": {}}
    assert exactly(events) == exactly([{"id": "a", **AWKWARD}, brief, "before"])


def test_a_snapshot_restores_into_another_tenant(driver, server, client, tenant, tmp_path):
    client.upsert([*notes(5000), {"id": "a", "vector": angle(0), **AWKWARD}])
    path = str(tmp_path / "snapshot")
    driver("save", path=path)

    driver.connect(server.address, f"copy-of-{tenant}")

    assert driver("restore", path=path) == 5001
    assert exactly(driver("get", ids=["a"])) == exactly([{"id": "a", **AWKWARD}])
    assert failure(driver, "restore", path=path) == (
        StatusCode.FAILED_PRECONDITION,
        reasons.ERROR_REASON_TENANT_NOT_EMPTY,
    )


@pytest.fixture(scope="module")
def written_in_each_language(server):
    memories = [{"id": language, **AWKWARD} for language in LANGUAGES]
    for memory in memories:
        with Driver(memory["id"]) as writer:
            writer.connect(server.address, "shared")
            writer("upsert", memories=[memory], batchBytes=4096)
    return memories


def test_each_language_reads_exactly_what_the_others_wrote(
    driver, server, written_in_each_language
):
    driver.connect(server.address, "shared")

    assert exactly(driver("get", ids=LANGUAGES)) == exactly(written_in_each_language)
