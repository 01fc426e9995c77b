"""The default embedder's vectors, kept on disk between runs."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.corpus import Rows, Vectors
from benchmarks.recall.labelled import Labelled
from memoryd import Memory
from memoryd_server.embedders import DEFAULT, open_embedder


class VectorCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, Vectors] = {}

    def of(self, texts: Sequence[str]) -> list[Vectors]:
        """For each text, a row for each window."""
        if missing := sorted(set(texts).difference(self._known)):
            key = hashlib.sha256(json.dumps([DEFAULT, missing]).encode()).hexdigest()[:16]
            path = self._folder / f"recall-{key}.npz"
            if not path.exists():
                self._embed(missing, path)
            with np.load(path) as saved:
                each = np.split(saved["vectors"], saved["windows"].cumsum()[:-1])
            self._known.update(zip(missing, each, strict=True))
        return [self._known[text] for text in texts]

    def memories(self, labelled: Labelled) -> list[Memory]:
        """As an export has them, so that a server takes the vectors for its own."""
        vectors = self.of([each.content for each in labelled.messages])
        return [
            Memory(
                each.content,
                id=each.id,
                scope=each.scope,
                source=each.source,
                thread=each.thread,
                create_time=each.time,
                vector=windows[0],
                extra_vectors=list(windows[1:]),
                vector_model=DEFAULT,
            )
            for each, windows in zip(labelled.messages, vectors, strict=True)
        ]

    def rows(self, labelled: Labelled) -> tuple[Rows, Rows]:
        """The memories and the queries, each with its first window's vector."""
        contents = [each.content for each in labelled.messages]
        queries = [each.query for each in labelled.questions]

        def embedded(ids: list[str], texts: list[str]) -> Rows:
            return Rows(ids, texts, np.array([windows[0] for windows in self.of(texts)]))

        return embedded([each.id for each in labelled.messages], contents), embedded(
            queries, queries
        )

    def _embed(self, texts: list[str], path: Path) -> None:
        embedder = open_embedder(DEFAULT)
        assert embedder
        with closing(embedder):
            each = embedder.embed(texts)
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / f"{uuid.uuid4()}.draft.npz"
        np.savez(draft, vectors=np.concatenate(each), windows=list(map(len, each)))
        draft.replace(path)
