"""Starting and stopping a real server."""

import queue
import random
import signal
import sqlite3
import stat
from contextlib import closing

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from memoryd.v1 import memory_service_pb2 as pb
from memoryd.v1.memory_pb2 import Filter
from memoryd_conformance.api import Api, ids, memory, refused, text
from memoryd_conformance.process import ServerProcess, StartFailed

STORE = "memoryd.sqlite"


def test_a_second_server_on_the_folder_or_the_port_refuses_to_start(running, tmp_path):
    server, api = running
    with pytest.raises(StartFailed, match="another memoryd is using the data folder"):
        ServerProcess(server.data).start()
    with pytest.raises(StartFailed, match="the port is in use"):
        ServerProcess(tmp_path / "other", "--listen", server.address).start()
    assert api.count() == 0


def test_a_folder_that_cannot_be_used_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "odd" / STORE).mkdir(parents=True)
    with pytest.raises(StartFailed, match="cannot use the data folder"):
        ServerProcess(tmp_path / "file").start()
    with pytest.raises(StartFailed, match="cannot open"):
        ServerProcess(tmp_path / "odd").start()


def test_a_damaged_or_newer_store_is_refused_and_left_alone(running):
    server, api = running
    api.upsert(memory("a"))
    server.stop()
    path = server.data / STORE
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE memoryd SET value = '999' WHERE name = 'format_version'")
    with pytest.raises(StartFailed, match=r"format version 999.*Upgrade memoryd"):
        server.start()
    damaged = b"not a database" + path.read_bytes()[14:]
    path.write_bytes(damaged)
    with pytest.raises(StartFailed, match="not a database"):
        server.start()
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--store", "mysql://user:hunter2@db/x", "--store cannot be 'mysql'"),
        ("--store", "host=db password=hunter2", "--store cannot be that"),
        ("--index", "pinecone", "Use embedded, qdrant, qdrant-edge"),
        ("--embedder", "/no/such/folder", "is not a folder"),
        ("--listen", "127.0.0.1", "HOST:PORT"),
        ("--listen", "127.0.0.1:70000", "HOST:PORT"),
    ],
)
def test_a_bad_setting_is_one_clear_line(tmp_path, flag, value, words):
    with pytest.raises(StartFailed, match=words) as caught:
        ServerProcess(tmp_path, flag, value).start()
    assert "Traceback" not in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_settings_come_from_variables_too(tmp_path):
    with ServerProcess(tmp_path, env={"MEMORYD_STORE": "memory:", "MEMORYD_EMBEDDER": "none"}) as s:
        assert (s.events[0]["store"], s.events[0]["embedder"]) == ("memory", "none")


def test_vectors_need_no_model_and_text_says_when_there_is_none(tmp_path):
    no_model = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    with (
        ServerProcess(tmp_path / "data", env=no_model) as server,
        grpc.insecure_channel(server.address) as channel,
    ):
        api = Api(channel, "t")
        api.upsert(memory("a", "word"))
        assert ids(api.search("word", vector=[1, 0])) == ["a"]
        with refused("EMBEDDER_UNUSABLE", "cannot be loaded", code="FAILED_PRECONDITION"):
            api.upsert(text("b", "word"), space="embedded")


def test_sigterm_lets_an_open_stream_finish(running):
    server, api = running
    feed = queue.SimpleQueue()
    stream = api.stream(iter(feed.get, None))
    with grpc.insecure_channel(server.address) as channel:
        states = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(states).status == health_pb2.HealthCheckResponse.SERVING
        feed.put(pb.UpsertRequest(memories=[memory("before")]))
        next(stream)
        server.process.send_signal(signal.SIGTERM)
        assert next(states).status == health_pb2.HealthCheckResponse.NOT_SERVING
    feed.put(pb.UpsertRequest(memories=[memory("during")]))
    feed.put(None)
    assert [response.ids for response in stream] == [["during"]]
    assert server.process.wait(60) == 0
    server.start()
    assert sorted(ids(api.list())) == ["before", "during"]


def test_data_is_private_to_its_owner(running):
    server, api = running
    api.upsert(memory())
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(f.stat().st_mode) for f in server.data.glob(f"{STORE}*")} == {0o600}


def test_erased_text_is_in_no_file(running):
    server, api = running
    rng = random.Random(1)

    def version(number, user):
        label = f"secret-of-{user}"
        padding = "x" * rng.choice([0, 100, 1500, 20_000])
        fields = {"scope": f"/{user}/{label}", "tags": [label], "thread": label}
        return memory(f"{user}{number}", f"{label} {padding} {label}", **fields)

    for _ in range(30):
        api.upsert(*(version(rng.randrange(400), rng.choice("abc")) for _ in range(100)))
    api.upsert(version(0, "d"), space="side")
    api.delete(*ids(api.list(Filter(scopes=["/a"]))))
    api.purge(Filter(scopes=["/b"]))
    api.drop_space("side")
    server.stop()
    files = b"".join(file.read_bytes() for file in server.data.rglob("*") if file.is_file())
    assert [user for user in "abcd" if f"secret-of-{user}".encode() in files] == ["c"]
