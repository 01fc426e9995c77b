import uuid
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from qdrant_client import QdrantClient, models

from memoryd_server.errors import SetupError
from support.operating import QDRANT_URL

POINTS = 600


def fill(client, name):
    size = models.VectorParams(size=2, distance=models.Distance.DOT)
    client.create_collection(name, {"dense": size}, {"words": models.SparseVectorParams()})
    words = models.SparseVector(indices=[1], values=[1])
    points = [
        models.PointStruct(
            id=n,
            vector={"dense": [n, 0.5], "words": words},
            payload={"data": f"row {n}", "user_id": "u", "big": 2**53 + 1},
        )
        for n in range(POINTS)
    ]
    client.upsert(name, points)


@pytest.fixture(params=["local"] + ["server"] * bool(QDRANT_URL))
def url(request, tmp_path):
    name = f"source-{uuid.uuid4().hex}"
    if request.param == "local":
        with closing(QdrantClient(path=str(tmp_path / "qdrant"))) as client:
            fill(client, name)
        yield f"qdrant+file://{tmp_path}/qdrant/{name}"
        return
    parts = urlsplit(QDRANT_URL)
    client = QdrantClient(
        host=parts.hostname, grpc_port=parts.port, prefer_grpc=True, check_compatibility=False
    )
    with closing(client):
        fill(client, name)
        yield f"qdrant://{parts.netloc}/{name}"
        client.delete_collection(name)


def test_a_collection_gives_all_its_points(read, url):
    result = read(url)
    assert result.column("id") == [str(n) for n in range(POINTS)]
    last = result.memories[-1]
    assert (last["content"], last["scope"], last["vector"]) == ("row 599", "/users/u", [599, 0.5])
    assert last["metadata"]["big"] == 2**53 + 1
    assert "'words' is left out" in result.notes
    with pytest.raises(SetupError, match="cannot be read"):
        read(url + "-unknown")


def test_a_mistyped_folder_is_not_created(read, tmp_path):
    with pytest.raises(SetupError, match="not a folder"):
        read(f"qdrant+file://{tmp_path}/typo/notes")
    assert not (tmp_path / "typo").exists()
