import json
import shutil
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memoryd_server.embedders import DEFAULT, open_embedder
from memoryd_server.embedders.sources import Repository


@pytest.fixture(scope="session")
def default_embedder():
    with closing(open_embedder(DEFAULT)) as embedder:
        yield embedder


@pytest.fixture(scope="session")
def default_files():
    files, _ = Repository(DEFAULT).fetch()
    return files


@pytest.fixture
def opened():
    """open_embedder, closing what it opened."""
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(
            closing(open_embedder(str(name), **options))
        )


@pytest.fixture
def model_folder(tmp_path, default_files):
    """Makes a folder with the real weights, and sentence-transformers settings if any are given."""

    def make(name="model", *, pooling=None, window=256, prompts=None, steps=("Normalize",)):
        folder = tmp_path / name
        (folder / "onnx").mkdir(parents=True)
        shutil.copy(default_files.tokenizer, folder / "tokenizer.json")
        shutil.copy(default_files.weights, folder / "onnx/model_quantized.onnx")
        if pooling:
            (folder / "1_Pooling").mkdir()
            settings = {
                "modules.json": [
                    {"path": f"{place}_{step}", "type": f"sentence_transformers.models.{step}"}
                    for place, step in enumerate(("Transformer", "Pooling", *steps))
                ],
                "1_Pooling/config.json": pooling,
                "sentence_bert_config.json": {"max_seq_length": window},
                "config_sentence_transformers.json": {"prompts": prompts or {}},
            }
            for file, content in settings.items():
                (folder / file).write_text(json.dumps(content))
        return folder

    return make


@pytest.fixture
def serve_http():
    """Serves `answer(request) -> (status, headers, body)` on loopback, and gives the URL."""
    with ExitStack() as stack:

        def serve(answer):
            class Handler(BaseHTTPRequestHandler):
                def respond(self):
                    self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    if (response := answer(self)) is None:
                        return
                    status, headers, body = response
                    self.send_response(status)
                    for name, value in {**headers, "Content-Length": len(body)}.items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(body)

                do_GET = do_HEAD = do_POST = respond

                def log_message(self, *_):
                    pass

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve
