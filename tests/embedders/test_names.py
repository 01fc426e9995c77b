import subprocess
import sys

import pytest

from memoryd_server.embedders import open_embedder
from memoryd_server.errors import SetupError
from support import plugins


def test_none_is_no_embedder():
    assert open_embedder("none") is None


def test_opening_the_default_imports_no_model_library():
    script = (
        "import sys; from memoryd_server.embedders import DEFAULT, open_embedder;"
        "embedder = open_embedder(DEFAULT); print(embedder.model); embedder.close();"
        "print({'onnxruntime', 'tokenizers', 'huggingface_hub', 'httpx'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["Xenova/all-MiniLM-L6-v2", "set()"]


@pytest.mark.parametrize(
    ("name", "options", "advice"),
    [
        ("", {}, "not a folder"),
        ("minilm", {}, "not a folder"),
        ("./missing/model", {}, "not a folder"),
        ("./missing", {}, "not a folder"),
        ("acme:large", {}, "Installed: openai"),
        ("openai:", {"api_key": "key"}, "Name the model"),
        ("openai:small", {}, "needs an API key"),
        ("openai:small", {"url": "127.0.0.1:1"}, "URL must look like"),
        ("openai:small", {"api_key": "key\n"}, "no space or line break"),
        ("owner/model", {"url": "http://127.0.0.1:1"}, "openai:MODEL"),
    ],
)
def test_a_mistaken_setting_stops_the_server_with_advice(name, options, advice):
    with pytest.raises(SetupError, match=advice):
        open_embedder(name, **options)


def test_an_installed_package_adds_a_prefix(tmp_path, monkeypatch):
    (tmp_path / "acme_embedder.py").write_text(
        "def make(model, *, url, api_key): return model, url, api_key"
    )
    plugins.install(tmp_path, "[memoryd.embedders]\nacme = acme_embedder:make\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert open_embedder("acme:large:v2", url="u", api_key="k") == ("large:v2", "u", "k")
