"""The main job, from installs outside the checkout that have no extras."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from memoryd_conformance.process import ServerProcess
from support.programs import free_port

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def root(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture(scope="module")
def uv(root):
    path = root / ".tools/uv/bin/uv"
    if not path.exists():
        pytest.skip("run through `make test`, which installs uv")
    return lambda *arguments: subprocess.run([path, "--quiet", *arguments], check=True)


def install(uv, folder, *requirements):
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", *requirements)
    return folder / "venv/bin"


@contextmanager
def serving(command, environment):
    server = subprocess.Popen([command, "serve"], env=environment, stderr=subprocess.DEVNULL)
    try:
        while subprocess.run([command, "health"], env=environment, capture_output=True).returncode:
            assert server.poll() is None
            time.sleep(0.2)
        yield
    finally:
        server.send_signal(signal.SIGKILL)
        server.wait()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_import_search_crash_and_snapshot(uv, root, tmp_path, monkeypatch, source):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, root)
        (requirement,) = tmp_path.glob("*.whl")
    elif (root / ".git").exists():
        requirement = f"git+{root.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    command = install(uv, tmp_path, "-c", root / "requirements.lock", requirement) / "memoryd"
    monkeypatch.chdir(tmp_path)
    address = f"127.0.0.1:{free_port()}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MEMORYD_", "PYTHON"))}
    environment |= {"MEMORYD_LISTEN": address, "MEMORYD_SERVER": address, "MEMORYD_DATA": "data"}

    def run(*arguments):
        output = subprocess.check_output([command, *arguments, "--json"], env=environment)
        return [json.loads(line) for line in output.splitlines()]

    rows = [{"id": str(n), "content": f"Invoice {n} was paid"} for n in range(50)]
    rows.append({"id": "pet", "content": "My puppy chewed the sofa"})
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with serving(command, environment):
        run("import", "rows.jsonl")
        hits = run("search", "dog")
        assert hits[0]["memory"]["id"] == "pet"
    with serving(command, environment):
        assert run("search", "dog") == hits
        run("snapshot", "save", "copy")
        run("snapshot", "restore", "copy", "--tenant", "other")
        assert len(run("list")) == len(run("list", "--tenant", "other")) == len(rows)


def test_the_client_alone_works_on_the_oldest_grpc_and_protobuf(uv, root, tmp_path):
    if sys.version_info >= (3, 14):
        pytest.skip("the oldest grpcio has no build for this Python")
    programs = install(uv, tmp_path, root / "clients/python", "grpcio==1.66.2", "protobuf==5.27.2")
    script = """
import importlib.util, sys, memoryd
assert importlib.util.find_spec("numpy") is importlib.util.find_spec("memoryd_server") is None
client = memoryd.Client(sys.argv[1], retry_for=120)
try:
    client.with_options(retry_for=0).count()
except memoryd.UnavailableError:
    print("down", flush=True)
client.upsert([{"id": "a", "content": "word", "vector": [1, 0], "metadata": {"n": 2**53 + 1}}])
print(*{client.search("word")[0].memory.metadata["n"] for _ in range(3)})
"""
    with ServerProcess(tmp_path / "data", "--embedder", "none") as server:
        server.kill()
        user = subprocess.Popen(
            [programs / "python", "-I", "-c", script, server.address],
            # Without this slow safety net, gRPC reconnects only if the client makes it.
            env=os.environ | {"GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS": "0"},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert user.stdout.readline() == "down\n"
        server.start()
        assert user.communicate()[0] == f"{2**53 + 1}\n"
