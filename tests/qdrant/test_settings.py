import subprocess
import sys

import pytest

from memoryd_server.errors import SetupError
from memoryd_server.indexes import qdrant
from memoryd_server.indexes.qdrant import versions
from memoryd_server.indexes.qdrant.address import Address, Options
from memoryd_server.settings import Settings
from support.programs import free_port


def test_the_url_gives_the_settings():
    url = "qdrant://[::1]?tls=true&ca=/a.pem&timeout=2.5&shards=3&replicas=2&prefix=app"
    assert Address.parse(url) == Address("[::1]:6334", Options(True, "/a.pem", 2.5, 3, 2, "app"))


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("qdrant", "HOST:PORT"),
        ("qdrant://host:S3CRET", "HOST:PORT"),
        ("qdrant://host/S3CRET", "HOST:PORT"),
        ("qdrant://user:S3CRET@host", "MEMORYD_INDEX_API_KEY"),
        ("qdrant://host?api_key=S3CRET", "unknown setting 'api_key'"),
        ("qdrant://host?S3CRET", "unknown setting"),
        ("qdrant://host?tls=S3CRET", "tls"),
        ("qdrant://host?prefix=S3CRET/", "prefix"),
        ("qdrant://host?shards=0", "shards"),
        ("qdrant://host?timeout=nan", "timeout"),
        ("qdrant://host?shards=1&shards=2", "twice"),
        ("qdrant://host?ca=file", "tls=true"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(given, advice):
    with pytest.raises(SetupError, match=advice) as caught:
        Address.parse(given)
    assert "S3CRET" not in str(caught.value)


@pytest.mark.parametrize("key", ["S3CRET", "S3CRET\n"])
def test_a_server_that_cannot_be_used_stops_the_start(tmp_path, key):
    settings = Settings(tmp_path, index=f"qdrant://127.0.0.1:{free_port()}", index_api_key=key)
    with pytest.raises(SetupError, match="API key") as caught:
        qdrant.open_server(settings, "store")
    assert "S3CRET" not in f"{caught.value} {caught.value.__cause__}"


def test_old_versions_are_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(qdrant, "version", lambda _: "1.14.3")
    with pytest.raises(SetupError, match=r"qdrant-client 1\.19 or later, but 1\.14\.3"):
        qdrant.open_server(Settings(tmp_path, index=qdrant.LOCAL_MODE), "store")
    with pytest.raises(SetupError, match=r"Qdrant 1\.19 or later, but the server is '1\.9\.0'"):
        versions.check_server("1.9.0")


def test_edge_refuses_several_workers(tmp_path):
    with pytest.raises(SetupError, match="--workers"):
        qdrant.open_edge(Settings(tmp_path, index="qdrant-edge", workers=2), "store")


def test_qdrant_is_not_imported_until_it_is_chosen():
    script = (
        "import sys, memoryd_server.daemon, memoryd_server.indexes.qdrant;"
        "print([name for name in sys.modules if name.startswith('qdrant')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
