import json
import socket
import subprocess
import sys
from contextlib import suppress

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from memoryd_conformance.api import memory
from memoryd_server.cli import locations
from memoryd_server.errors import SetupError
from support.operating import command, serving
from support.programs import free_port, program
from support.waiting import eventually

KEY, SECRET = "tester", "not-a-real-secret"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """SeaweedFS on loopback with the bucket `backups`, and the variables that lead to it."""
    folder = tmp_path_factory.mktemp("s3")
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    ports = set()
    while len(ports) < 8:
        ports.add(free_port())
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": ports.pop() for part in parts for kind in ("", ".grpc")}
    flags = [
        *(f"-{name}={port}" for name, port in ports.items()),
        *(f"-{part}.localSocket={part}.sock" for part in ("filer", "s3")),
        *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.preStopSeconds=0"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
    ]
    env = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "none"),
    }
    arguments = [program("weed"), "server", *flags]
    with (
        (folder / "log").open("w") as log,
        pytest.MonkeyPatch.context() as patch,
        subprocess.Popen(arguments, cwd=folder, stdout=log, stderr=log) as weed,
    ):
        try:
            for name, value in env.items():
                patch.setenv(name, value)

            def listening():
                assert weed.poll() is None, (folder / "log").read_text()
                with suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                    return True
                return False

            eventually(listening)
            files = fsspec.filesystem(
                "s3",
                key=KEY,
                secret=SECRET,
                endpoint_url=env["AWS_ENDPOINT_URL"],
                use_listings_cache=False,
            )
            files.mkdir("backups")
            yield files, env
        finally:
            weed.kill()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as (server, tenant):
        tenant().upsert(*(memory(str(n)) for n in range(10)))
        yield ("--server", server.address), tenant


@pytest.fixture(scope="module")
def url(s3, served):
    """Of a saved snapshot."""
    url = "s3://backups/daily/a [1].snapshot"
    assert command("snapshot", "save", url, *served[0], env=s3[1]) == "Saved 10 memories.\n"
    return url


def test_a_snapshot_goes_to_s3_and_comes_back(s3, served, url):
    (files, env), (server, tenant) = s3, served
    assert files.find("backups/daily") == [url.removeprefix("s3://")]
    command("snapshot", "restore", url, *server, "--tenant", "copy", env=env)
    assert tenant("copy").export() == tenant().export()


def test_a_failure_on_s3_is_explained_and_leaves_the_earlier_snapshot(s3, served, url):
    (files, env), (server, _) = s3, served
    earlier, save = files.cat_file(url), ("snapshot", "save", url, "--tenant", "empty")
    command(*save, "--server", f"127.0.0.1:{free_port()}", env=env, status=1)
    said = command(*save, *server, env=env | {"AWS_ACCESS_KEY_ID": "stranger"}, status=1)
    assert "cannot write" in said
    assert SECRET not in said
    assert files.cat_file(url) == earlier
    said = command("snapshot", "restore", "s3://backups/absent", *server, env=env, status=1)
    assert "no such file" in said


def test_a_file_url_is_a_path(served, tmp_path):
    server, tenant = served
    command("snapshot", "save", (tmp_path / "a").as_uri(), *server)
    assert (tmp_path / "a").read_bytes() == tenant().save()


def test_an_upload_that_breaks_off_leaves_nothing_under_the_name(monkeypatch):
    def put_half(self, local, path):
        self.pipe_file(path, b"ha")
        raise ConnectionResetError("the line dropped")

    url = "memory://snapshots/a"
    with locations.to_write(url) as path:
        path.write_bytes(b"earlier")
    monkeypatch.setattr(MemoryFileSystem, "put_file", put_half)
    with pytest.raises(SetupError, match="the line dropped"), locations.to_write(url) as path:
        path.write_bytes(b"half")
    assert MemoryFileSystem().find("snapshots") == ["/snapshots/a"]
    with locations.to_read(url) as path:
        assert path.read_bytes() == b"earlier"


def test_paths_do_not_load_fsspec():
    code = (
        "import sys; from memoryd_server.cli.locations import to_read\n"
        "with to_read('a:b'): print('fsspec' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
