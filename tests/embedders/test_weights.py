"""Models that have only safetensors weights."""

import json
from contextlib import closing

import pytest
from huggingface_hub import hf_hub_download

from memoryd import Client, Memory
from memoryd_conformance.process import ServerProcess
from memoryd_server.embedders import open_embedder
from memoryd_server.embedders.bert import Bert
from memoryd_server.embedders.recipe import UnusableModel

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = "model.safetensors config.json tokenizer.json modules.json 1_Pooling/config.json"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def test_a_bert_gives_the_vectors_of_its_onnx_export(default_embedder, tmp_path):
    for name in (*FILES.split(), "sentence_bert_config.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(hf_hub_download(ORIGINAL, name))
    texts = ["I am allergic to peanuts", "The committee met again to discuss the budget. " * 9]
    with closing(open_embedder(str(tmp_path))) as embedder:
        ours = embedder.embed(texts)
    # The export is quantised.
    for one, other in zip(ours, default_embedder.embed(texts), strict=True):
        assert one[0] @ other[0] > 0.98


def test_a_bert_of_another_design_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"hidden_act": "relu"}))
    with pytest.raises(UnusableModel, match="hidden_act"):
        Bert(tmp_path / "model.safetensors", tmp_path / "config.json")


def test_the_recommended_multilingual_model_finds_across_languages(tmp_path):
    notes = "Ich bin gegen Erdnüsse allergisch", "Машине нужны новые тормоза", "我儿子在学小提琴"
    queries = "Which food makes me ill?", "¿Qué hay que reparar en el coche?", "Who plays violin?"
    with (
        ServerProcess(tmp_path, "--embedder", MULTILINGUAL) as server,
        Client(server.address, timeout=280) as client,
    ):
        client.upsert(map(Memory, notes))
        for note, query in zip(notes, queries, strict=True):
            assert [hit.memory.content for hit in client.search(query, min_relevance=0.2)] == [note]
