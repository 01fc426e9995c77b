"""Downloads from a hub on loopback. Its client reads settings on import, hence the processes."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from memoryd_server.embedders import DEFAULT

COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"
EMBED = """
import json, sys
from memoryd_server.embedders import open_embedder
from memoryd_server.errors import Failure

embedder = open_embedder(sys.argv[1])
for _ in range(int(sys.argv[2])):
    try:
        print(json.dumps(embedder.embed_query("hello").tolist()))
    except Failure as failure:
        print(json.dumps(failure.message))
"""


@pytest.fixture
def hub(tmp_path, serve_http):
    """Serves the folders under tmp_path as repositories."""
    state = SimpleNamespace(requests=[], refusals=0)

    def answer(request):
        state.requests.append(request.path)
        asked = re.fullmatch(
            r"/(?:api/models/)?([^/]+/[^/]+)/(?:revision/main|resolve/\w+/(.+))", request.path
        )
        if not asked or not (folder := tmp_path / asked[1]).is_dir():
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if state.refusals:
            state.refusals -= 1
            return 403, {}, b""
        if asked[2]:
            body = (folder / asked[2]).read_bytes()
            return 200, {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}, body
        files = [{"rfilename": path.relative_to(folder).as_posix()} for path in folder.rglob("*.*")]
        return 200, {}, json.dumps({"id": asked[1], "sha": COMMIT, "siblings": files}).encode()

    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": serve_http(answer), "HF_HOME": str(tmp_path / "cache")}

    def embed(name, times=1, stderr=None):
        command = [sys.executable, "-c", EMBED, name, str(times)]
        printed = subprocess.check_output(command, env=environment, stderr=stderr)
        return [json.loads(line) for line in printed.splitlines()]

    state.embed = embed
    return state


def test_the_first_download_shows_progress_and_later_starts_need_no_network(hub, model_folder):
    termios = pytest.importorskip("termios")
    model_folder(DEFAULT)
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        termios.tcsetwinsize(stderr, (24, 120))
        os.set_blocking(screen, False)
        [downloaded] = hub.embed(DEFAULT, stderr=stderr)
        assert re.search(rb"model_quantized\.onnx: +\d+%", shown.read(65536))
    hub.requests.clear()

    assert hub.embed(DEFAULT) == [downloaded]
    assert len(downloaded) == 384
    assert hub.requests == []


def test_a_failed_download_is_an_error_and_is_tried_again(hub, model_folder):
    model_folder("acme/model", pooling={"pooling_mode": "mean"})
    hub.refusals = 1
    message, vector = hub.embed("acme/model", times=2)
    assert "could not be downloaded" in message
    assert len(vector) == 384


def test_an_unknown_repository_is_named_in_the_error(hub):
    assert "does not have acme/missing" in hub.embed("acme/missing")[0]


def test_an_export_is_run_as_its_original_declares_offline_too(hub, model_folder, opened):
    original = model_folder("acme/original", pooling={"pooling_mode": "cls"})
    expected = opened(original).embed_query("hello").tolist()
    shutil.rmtree(original / "onnx")
    (model_folder("acme/export") / "README.md").write_text("---\nbase_model: acme/original\n---\n")

    assert hub.embed("acme/export") == [expected]
    hub.requests.clear()
    assert hub.embed("acme/export") == [expected]
    assert hub.requests == []


def test_a_repository_that_declares_no_pooling_is_refused_before_its_download(hub, model_folder):
    model_folder("acme/bare")
    assert "no modules.json" in hub.embed("acme/bare")[0]
    assert not any(path.endswith(".onnx") for path in hub.requests)
