"""More, wider and longer memories, made from real ones where embedding would take too long."""

import random
from dataclasses import replace

import numpy as np

from benchmarks.corpus import Corpus, Query, Rows, make_ids, unit

# Their squares add up to 1, which keeps the corpus's covariance.
_FIRST, _SECOND = 0.8, 0.6
_NUDGE = 0.01
_AT_ONCE = 50_000


def blends(rows: Rows, count: int, seed: int = 1) -> Rows:
    """New memories, each mixed from two real ones. Its text is half of the words of each."""
    pairs = np.random.default_rng(seed).integers(len(rows), size=(count, 2))
    mean = rows.vectors.mean(axis=0)
    centred = rows.vectors - mean
    vectors = np.empty((count, len(mean)), np.float32)
    for start in range(0, count, _AT_ONCE):
        first, second = pairs[start : start + _AT_ONCE].T
        mixed = mean + _FIRST * centred[first] + _SECOND * centred[second]
        vectors[start : start + _AT_ONCE] = unit(mixed)
    words = [text.split() for text in rows.texts]
    heads = [" ".join(each[: len(each) // 2 + 1]) for each in words]
    tails = [" ".join(each[len(each) // 2 + 1 :]) for each in words]
    texts = [f"{heads[first]} {tails[second]}" for first, second in pairs.tolist()]
    return Rows(make_ids(random.Random(f"blends {seed}"), count), texts, vectors)


def variants(queries: Rows, count: int, seed: int) -> list[Query]:
    """The queries over and over, each time moved a little, so that no cache knows them."""
    real = np.resize(queries.vectors, (count, queries.vectors.shape[1]))
    noise = unit(np.random.default_rng(seed).standard_normal(real.shape, np.float32))
    return [Query(vector) for vector in unit(real + _NUDGE * noise)]


def enlarged(corpus: Corpus, size: int) -> Corpus:
    """The real memories, and then blends."""
    real = corpus.memories
    more = blends(real, size - len(real))
    vectors = np.concatenate([real.vectors, more.vectors])
    return replace(corpus, memories=Rows(real.ids + more.ids, real.texts + more.texts, vectors))


def widened(corpus: Corpus, numbers: int) -> Corpus:
    """Passes all vectors through one random layer, which keeps neighbours near.

    Without the tanh they would span only their old dimensions, and be too easy to compress.
    """
    shape = corpus.memories.vectors.shape[1], numbers
    weights = np.random.default_rng(0).standard_normal(shape, np.float32)

    def widen(rows: Rows) -> Rows:
        return replace(rows, vectors=unit(np.tanh(2 * rows.vectors @ weights)))

    return Corpus(widen(corpus.memories), widen(corpus.queries), widen(corpus.warm_ups))


def lengthened(corpus: Corpus, characters: int) -> Corpus:
    """Each memory's text goes on with others, drawn at random."""
    chance, texts = random.Random(0), corpus.memories.texts

    def lengthen(text: str) -> str:
        while len(text) < characters:
            text += " " + chance.choice(texts)
        return text[:characters]

    return replace(corpus, memories=replace(corpus.memories, texts=list(map(lengthen, texts))))


def drifting(corpus: Corpus) -> Corpus:
    """Orders the memories along the direction in which they differ most.

    The queries are those of the later half's side, which the earlier half does not prepare for.
    """
    memories = corpus.memories
    direction = np.linalg.eigh(np.cov(memories.vectors, rowvar=False)).eigenvectors[:, -1]
    along = memories.vectors @ direction
    late = np.flatnonzero(corpus.queries.vectors @ direction > np.median(along))
    return Corpus(memories.take(np.argsort(along)), corpus.queries.take(late), corpus.warm_ups)
