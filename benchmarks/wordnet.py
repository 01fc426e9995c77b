"""A corpus of WordNet's glosses, with the default embedder's vectors."""

import hashlib
import json
import random
import uuid
from contextlib import closing
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks.corpus import Corpus, Rows, Vectors
from memoryd_server.embedders import DEFAULT, open_embedder

DEBIAN_WORDNET = Path("/usr/share/wordnet")
_WORDNET_FILES = ("data.adj", "data.adv", "data.noun", "data.verb")
# The first glosses are never memories, whatever the size of a run.
_HELD_OUT = 2000
_WARM_UPS = 200
MOST_QUERIES = _HELD_OUT - _WARM_UPS
# Vectors are cached in blocks, so that a larger or interrupted run embeds only what is missing.
_BLOCK = 1000


def load_corpus(wordnet: Path, cache: Path, size: int, queries: int) -> Corpus:
    glosses = _glosses(wordnet)
    if _HELD_OUT + size > len(glosses):
        raise SystemExit(f"{wordnet} has enough glosses for {len(glosses) - _HELD_OUT:,} memories.")
    chance = random.Random(0)
    chance.shuffle(glosses)
    count = _HELD_OUT + size
    ids = [str(uuid.UUID(int=chance.getrandbits(128), version=4)) for _ in range(count)]
    rows = Rows(ids, glosses[:count], _vectors(glosses, count, cache))
    return Corpus(
        memories=rows[_HELD_OUT:], queries=rows[:queries], warm_ups=rows[MOST_QUERIES:_HELD_OUT]
    )


def _glosses(wordnet: Path) -> list[str]:
    if not all((wordnet / name).is_file() for name in _WORDNET_FILES):
        raise SystemExit(
            f"{wordnet} does not hold WordNet's {', '.join(_WORDNET_FILES)}. Install Debian's "
            "wordnet-base, or name WordNet's dict folder with --wordnet."
        )
    # A gloss follows its synset's bar. The licence's lines begin with a space (wndb(5)).
    glosses = {
        line.partition("|")[2].strip()
        for name in _WORDNET_FILES
        for line in (wordnet / name).read_text(encoding="utf-8").splitlines()
        if not line.startswith(" ")
    }
    return sorted(glosses - {""})


def _vectors(texts: list[str], count: int, cache: Path) -> Vectors:
    """The vectors of the first `count` texts."""
    key = hashlib.sha256(json.dumps([DEFAULT, texts]).encode()).hexdigest()[:16]
    folder = cache / f"wordnet-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    blocks = {start: folder / f"{start:06}.npy" for start in range(0, count, _BLOCK)}
    if missing := [start for start, path in blocks.items() if not path.exists()]:
        embedder = open_embedder(DEFAULT)
        assert embedder
        with closing(embedder):
            for start in track(missing, "Embedding the corpus, once", console=Console(stderr=True)):
                matrices = embedder.embed(texts[start : start + _BLOCK])
                draft = folder / f"{uuid.uuid4()}.draft.npy"
                np.save(draft, [windows[0] for windows in matrices])
                draft.replace(blocks[start])
    return np.concatenate([np.load(path) for path in blocks.values()])[:count]
