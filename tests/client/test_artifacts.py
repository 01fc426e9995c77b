import asyncio
import hashlib
import io
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from memoryd import (
    AsyncClient,
    Client,
    DataLossError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
    connection,
)
from memoryd.v1 import artifact_service_pb2 as pb
from memoryd.v1 import artifact_service_pb2_grpc as services

MIB = 1024 * 1024
LARGE = os.urandom(5 * MIB + 1)


class Unseekable:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.mark.parametrize("data", [b"", LARGE], ids=["empty", "larger than a message"])
def test_bytes_paths_and_files_go_up_and_come_down_unchanged(client, tmp_path, data):
    (tmp_path / "up").write_bytes(data)
    partly_read = io.BytesIO(b"read" + data)
    partly_read.read(4)
    for source in (data, tmp_path / "up", partly_read, Unseekable(data)):
        artifact = client.put_artifact(source)
        assert (artifact.size, artifact.sha256) == (len(data), hashlib.sha256(data).hexdigest())
    file = io.BytesIO()
    assert client.download_artifact(artifact.key, file) == artifact
    client.download_artifact(artifact.key, tmp_path / "down")
    assert file.getvalue() == (tmp_path / "down").read_bytes() == data
    assert client.get_artifact(artifact.key) == data


def test_artifacts_are_listed_and_go_with_their_memory(client):
    client.add("text", id="a")
    attached = client.put_artifact(b"1", key="docs/a.pdf", memory_id="a")
    loose = client.put_artifact(b"2", key="docs/b", mime_type="text/csv")
    client.put_artifact(b"3", key="other")
    assert (attached.mime_type, loose.mime_type) == ("application/pdf", "text/csv")
    assert list(client.artifacts("docs/")) == [attached, loose]
    assert list(client.artifacts(memory_id="a")) == [attached]
    client.delete("a")
    assert client.delete_artifacts(["other", "docs/a.pdf"]) == 1
    assert list(client.artifacts()) == [loose]


def test_a_refused_or_interrupted_upload_leaves_nothing(client):
    def interrupt(done, total):
        if done > 2 * MIB:
            raise InterruptedError

    with pytest.raises(InvalidArgumentError) as raised:
        client.put_artifact(b"bytes", sha256="0" * 64)
    assert raised.value.reason == "CHECKSUM_MISMATCH"
    with pytest.raises(NotFoundError):
        client.put_artifact(LARGE, memory_id="unknown")
    with pytest.raises(InterruptedError):
        client.put_artifact(LARGE, progress=interrupt)
    assert list(client.artifacts()) == []


def test_altered_bytes_never_replace_a_file(tmp_path):
    class Altering(services.ArtifactServiceServicer):
        def Download(self, request, context):
            described = pb.Artifact(size=4, sha256=hashlib.sha256(b"good").hexdigest())
            yield pb.DownloadResponse(artifact=described, chunk=b"evil")

    server = grpc.server(ThreadPoolExecutor(1))
    services.add_ArtifactServiceServicer_to_server(Altering(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    (tmp_path / "file").write_bytes(b"old")
    try:
        with Client(f"127.0.0.1:{port}") as client, pytest.raises(DataLossError):
            client.download_artifact("key", tmp_path / "file")
    finally:
        server.stop(None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_large_file_is_never_held_whole(client, tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(64 * MIB)
    tracemalloc.start()
    try:
        key = client.put_artifact(tmp_path / "large").key
        assert client.download_artifact(key, tmp_path / "copy").size == 64 * MIB
        assert tracemalloc.get_traced_memory()[1] < 32 * MIB
    finally:
        tracemalloc.stop()


def test_artifacts_move_under_asyncio(server, tenant):
    async def main():
        async with AsyncClient(server.address, tenant=tenant) as client:
            await client.put_artifact(LARGE, key="a")
            assert await client.get_artifact("a") == LARGE
            assert await client.delete_artifacts("a") == 1
            with pytest.raises(NotFoundError):
                await client.get_artifact("a")

    asyncio.run(main())


def test_a_download_waits_out_an_outage_only_once(tmp_path, monkeypatch):
    outages, real = [], connection.Outage

    def counted(*arguments):
        outages.append(real(*arguments))
        return outages[-1]

    monkeypatch.setattr(connection, "Outage", counted)
    with Client(f"unix:{tmp_path}/none", retry_for=0.2) as client, pytest.raises(UnavailableError):
        client.get_artifact("key")
    # The stream's own, and then the download's, which starts no second stream.
    assert len(outages) == 2
