"""The embedded index at sizes where it scans codes, merges postings and compacts."""

import numpy as np
import pytest

from memoryd.v1 import memory_service_pb2 as pb
from memoryd_conformance.api import KEYWORD, ids, memory, where
from memoryd_server import factory
from memoryd_server.engine import janitor
from memoryd_server.model.callers import Caller
from memoryd_server.settings import Settings
from support.waiting import eventually

SIZE, NUMBERS = 18_000, 130


class Space:
    def __init__(self, engine):
        self.engine = engine
        self.vectors = np.zeros((SIZE, NUMBERS))

    def write(self, rows, vectors, word="old"):
        self.vectors[rows] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        batch = [
            memory(str(row), f"{word} w{row % 50}", vector.tolist(), {"n": int(row)})
            for row, vector in zip(rows, vectors, strict=True)
        ]
        for start in range(0, len(batch), 3000):
            request = pb.UpsertRequest(memories=batch[start : start + 3000])
            self.engine.writes.upsert(Caller("t"), request).commit()

    def search(self, **fields):
        pages = self.engine.search.pages(Caller("t"), pb.SearchRequest(**fields))
        return [int(id) for page in pages for id in ids(page.hits)]

    def recall(self, queries, below=SIZE):
        filter = where("metadata.n", lt=below) if below < SIZE else None
        found = 0
        for query in queries:
            exact = np.argsort(-self.vectors[:below] @ query)[:10]
            found += len(set(self.search(vector=query.tolist(), filter=filter)) & set(exact))
        return found / (10 * len(queries))


@pytest.fixture
def space(tmp_path):
    with factory.engine(Settings(tmp_path, embedder="none")) as engine:
        yield Space(engine)


def noise(rng, count):
    return rng.normal(size=(count, NUMBERS))


def clusters(rng, count):
    centres = np.random.default_rng(0).normal(size=(30, NUMBERS))
    return centres[rng.integers(30, size=count)] + 0.1 * noise(rng, count)


def one_cone(rng, count):
    return 3 + noise(rng, count)


@pytest.mark.parametrize("draw", [noise, clusters, one_cone])
def test_recall_holds_on_data_that_is_hard_to_quantise(space, draw):
    rng = np.random.default_rng(1)
    space.write(np.arange(SIZE), draw(rng, SIZE))
    for below in (SIZE, SIZE // 2, SIZE // 100):
        assert space.recall(draw(rng, 60), below) >= 0.99


def test_recall_holds_for_new_topics_before_the_codes_are_trained_again(space):
    rng = np.random.default_rng(1)
    space.write(np.arange(SIZE), clusters(rng, SIZE))
    space.write(np.arange(3000), one_cone(rng, 3000))
    assert space.recall(one_cone(rng, 60)) >= 0.99


def test_replacing_every_memory_leaves_no_more_rows_to_scan(space):
    rng = np.random.default_rng(1)
    for word in ("old", "older", "new"):
        space.write(rng.permutation(SIZE), noise(rng, SIZE), word)
    assert space.recall(noise(rng, 20)) >= 0.99
    assert space.search(query="old older", mode=KEYWORD) == []
    assert sorted(space.search(query="w7", mode=KEYWORD, limit=1000)) == list(range(7, SIZE, 50))
    (place,) = space.engine.index._loaded.values()
    eventually(lambda: len(place.shelf.table) < 1.2 * SIZE)
    assert space.recall(noise(rng, 20)) >= 0.99


def test_an_index_that_has_fallen_behind_the_log_is_built_again(tmp_path, monkeypatch):
    settings = Settings(tmp_path, embedder="none")
    with factory.engine(settings) as first, factory.engine(settings) as second:
        writer, reader = Space(first), Space(second)
        writer.write(np.arange(4), np.eye(4, NUMBERS))
        assert reader.search(query="old") == [0, 1, 2, 3]
        first.writes.delete(Caller("t"), pb.DeleteRequest(ids=["1", "3"]))
        writer.write(np.array([2, 5]), np.eye(2, NUMBERS), "new")
        monkeypatch.setattr(janitor, "RETENTION", 0)
        first.janitor.tidy()
        assert (reader.search(query="old"), reader.search(query="new")) == ([0], [2, 5])
        request = pb.DescribeRequest(filter=where("metadata.n", gte=0))
        assert second.reads.describe(Caller("t"), request).count == 3
