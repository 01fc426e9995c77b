"""An index and an embedder that a test can stop in mid-work, inside another process."""

import os
import time
import zlib
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np

_ENTRY_POINTS = """
[memoryd.indexes]
pausing = support.plugins:PausingIndex
[memoryd.embedders]
hashed = support.plugins:HashedEmbedder
"""


def install(folder, entry_points=_ENTRY_POINTS):
    """Registers entry points as a package would. Returns the variables that a process needs."""
    package = folder / "plugins-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: plugins\nVersion: 1\n")
    (package / "entry_points.txt").write_text(entry_points)
    return {"PYTHONPATH": os.pathsep.join(map(str, (folder, Path(__file__).parents[1])))}


class PausingIndex:
    """`pausing:URL`. While the data folder holds the file `pause`, it stops halfway in a batch."""

    def __init__(self, settings, identity):
        url = settings.index.removeprefix("pausing:")
        opener = entry_points(group="memoryd.indexes")[url.partition(":")[0]].load()
        self._index = opener(replace(settings, index=url), identity)
        self._folder = settings.data

    def __getattr__(self, name):
        return getattr(self._index, name)

    def apply(self, space, revision, records, removed):
        pause, half = self._folder / "pause", len(records) // 2
        if half and pause.exists():
            self._index.apply(space, revision, records[:half], ())
            records = records[half:]
            (self._folder / "paused").touch()
            while pause.exists():
                time.sleep(0.01)
        self._index.apply(space, revision, records, removed)


class HashedEmbedder:
    """`hashed:SIZE` gives each text a vector of its own. Its URL names a file to list texts in."""

    def __init__(self, size, url=None, api_key=None):
        self.model = f"hashed:{size}"
        self._size = int(size)
        self._list = url and Path(url)

    def embed(self, texts):
        if self._list:
            with self._list.open("a") as file:
                file.writelines(f"{text}\n" for text in texts)
        while os.environ.get("HANG_AT") in texts:
            time.sleep(1)
        return [self.embed_query(text)[None] for text in texts]

    def embed_query(self, text):
        return np.random.default_rng(zlib.crc32(text.encode())).normal(size=self._size).astype("f4")

    def close(self):
        pass
