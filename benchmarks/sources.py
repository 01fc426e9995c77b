"""Corpora of real text from Debian's packages, with the default embedder's vectors."""

import gzip
import hashlib
import json
import random
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks.corpus import Corpus, Rows, Vectors, make_ids
from memoryd_server.embedders import DEFAULT, open_embedder

# The first texts are never memories, whatever the size of a run.
_HELD_OUT = 2000
_WARM_UPS = 200
MOST_QUERIES = _HELD_OUT - _WARM_UPS
# Vectors are cached in blocks, so that a larger or interrupted run embeds only what is missing.
_BLOCK = 1000


def _wordnet(folder: Path) -> set[str]:
    # A gloss follows its synset's bar. The licence's lines begin with a space (wndb(5)).
    return {
        line.partition("|")[2].strip()
        for part in ("adj", "adv", "noun", "verb")
        for line in (folder / f"data.{part}").read_text(encoding="utf-8").splitlines()
        if not line.startswith(" ")
    } - {""}


def _gcide(folder: Path) -> set[str]:
    """Its paragraphs, which are senses, quotations and notes, without their markup."""
    text = gzip.decompress((folder / "gcide.dict.dz").read_bytes()).decode("latin-1")
    markup = re.compile(r"\\[^\\]*\\|\[[^][]*\]|[{}]")
    paragraphs = (" ".join(markup.sub("", each).split()) for each in text.split("\n\n"))
    return {each for each in paragraphs if 40 <= len(each) <= 500}


class Source(NamedTuple):
    package: str
    folder: Path
    texts: Callable[[Path], set[str]]


SOURCES = {
    "wordnet": Source("wordnet-base", Path("/usr/share/wordnet"), _wordnet),
    "gcide": Source("dict-gcide", Path("/usr/share/dictd"), _gcide),
}


def load_corpus(name: str, folder: Path | None, cache: Path, size: int, queries: int) -> Corpus:
    source = SOURCES[name]
    try:
        texts = sorted(source.texts(folder or source.folder))
    except FileNotFoundError as error:
        raise SystemExit(
            f"{error.filename} is missing. Install Debian's {source.package}, or name the folder "
            "that holds that file with --corpus-folder."
        ) from None
    count = _HELD_OUT + size
    if count > len(texts):
        raise SystemExit(f"{name} has enough texts for {len(texts) - _HELD_OUT:,} memories.")
    chance = random.Random(0)
    chance.shuffle(texts)
    rows = Rows(make_ids(chance, count), texts[:count], _vectors(name, texts, count, cache))
    return Corpus(
        memories=rows[_HELD_OUT:], queries=rows[:queries], warm_ups=rows[MOST_QUERIES:_HELD_OUT]
    )


def _vectors(name: str, texts: list[str], count: int, cache: Path) -> Vectors:
    """The vectors of the first `count` texts."""
    key = hashlib.sha256(json.dumps([DEFAULT, texts]).encode()).hexdigest()[:16]
    folder = cache / f"{name}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    blocks = {start: folder / f"{start:06}.npy" for start in range(0, count, _BLOCK)}
    if missing := [start for start, path in blocks.items() if not path.exists()]:
        embedder = open_embedder(DEFAULT)
        assert embedder
        with closing(embedder):
            for start in track(missing, "Embedding the corpus, once", console=Console(stderr=True)):
                matrices = embedder.embed(texts[start : start + _BLOCK])
                draft = folder / f"{uuid4()}.draft.npy"
                np.save(draft, [windows[0] for windows in matrices])
                draft.replace(blocks[start])
    return np.concatenate([np.load(path) for path in blocks.values()])[:count]
