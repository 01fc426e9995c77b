"""Cuts text into words for keyword search. A word is known only by its 64-bit hash."""

import struct
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np
import regex
import Stemmer
import xxhash
from numpy.typing import NDArray

from memoryd_server import pacing

Hashes = NDArray[np.uint64]

# Scripts written without spaces, and Korean, whose words carry their particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
# Their calls say `concurrent=False`. Letting go of the interpreter for each starves other threads.
_PIECE = regex.compile(
    rf"([{_UNSPACED}]+)|({_LETTER}+(?:['\-_./:@]{_LETTER}+)*[+#]*)|(.)", regex.V1 | regex.DOTALL
)
_PART = regex.compile(r"[^\-_./:@+#]+")
# Accents, the vowel points of Hebrew and Arabic, emoji variation marks and invisible characters.
_IGNORED = regex.compile(r"[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\ufe0e\ufe0f\p{Cf}]")
# Normalising a run of combining marks takes quadratic time, and no script needs over 30 (UAX 15).
_EXCESS_MARKS = regex.compile(r"([\p{M}\p{Cf}\uff9e\uff9f]{30})[\p{M}\p{Cf}\uff9e\uff9f]+")
_HARMLESS_CHARACTERS = 1000
_PLAIN_LETTERS = str.maketrans("’‘ʼøłđıħ", "'''oldih")
_OUTER_MARKS = ".,!?;:'\"()[]`"

_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could did do does doing down during each for from had has have having he her here hers him
    his how i i'd i'll i'm i've if in into is it it's its just me more most my no nor not of off on
    once only or other our out over own same she should so some such than that that's the their
    them then there these they this those through to too under until up very was we were what when
    where which while who whom why will with would you you're your
    """.split()  # noqa: SIM905
)
# The lowest bits of a hash are flags. Words with either add nothing to a text's length.
# A stop word or a punctuation mark, which a query uses only when it has nothing else.
MINOR = 1
# One character of unspaced text, whose pairs of characters are words too.
CHARACTER = 2
FLAGS = MINOR | CHARACTER

_SOURCE = 0x9E3779B97F4A7C14


def _hash(word: str, flag: int = 0) -> bytes:
    return (xxhash.xxh3_64_intdigest(word.encode()) & ~FLAGS | flag).to_bytes(8, "little")


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = text.replace("\u200b", " ")
    if len(text) > _HARMLESS_CHARACTERS:
        text = _EXCESS_MARKS.sub(r"\1", text)
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold(), concurrent=False)
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))


class Chunks(dict[str, bytes]):
    """The packed hashes of each run of characters between spaces, worked out on first use.

    It serves one thread at a time, and holds words, so it must not outlive an erasure.
    """

    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english", 0)

    def __missing__(self, chunk: str) -> bytes:
        core = chunk.strip(_OUTER_MARKS)
        if core.isascii() and core.isalnum():
            hashes = self._word(core) if core == chunk else self[core] + self._marks(chunk, core)
        else:
            hashes = b"".join(
                self._piece(*piece) for piece in _PIECE.findall(chunk, concurrent=False)
            )
        self[chunk] = hashes
        return hashes

    def _marks(self, chunk: str, core: str) -> bytes:
        return b"".join(map(self.__getitem__, chunk.replace(core, "")))

    def learn(self, chunks: Iterable[str]) -> None:
        """Works out all the plain words among these at once, without a Python call for each."""
        cores = set(map(str.strip, chunks, repeat(_OUTER_MARKS))) - _STOP_WORDS
        plain = list(filter(str.isascii, filter(str.isalnum, cores)))
        stems = map(str.encode, self._stemmer.stemWords(plain))
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, stems), "<u8", len(plain)) & ~np.uint64(
            FLAGS
        )
        self.update(zip(plain, hashes.view("V8").tolist(), strict=True))

    def _word(self, word: str) -> bytes:
        return _hash(word, MINOR) if word in _STOP_WORDS else _hash(self._stemmer.stemWord(word))

    def _piece(self, unspaced: str, word: str, mark: str) -> bytes:
        if unspaced:
            pairs = (unspaced[i : i + 2] for i in range(len(unspaced) - 1))
            return b"".join((*map(_hash, pairs), *map(_hash, unspaced, repeat(CHARACTER))))
        if mark:
            return _hash(mark, 0 if unicodedata.category(mark) == "So" else MINOR)
        parts = _PART.findall(word, concurrent=False)
        if parts == [word]:
            return self._word(word)
        # "zx-41" is found by each part, and best by the whole.
        joints = _PART.sub("", word, concurrent=False)
        return b"".join((_hash(word), *map(self._word, parts), *map(self.__getitem__, joints)))

    def pack(self, chunks: list[str]) -> bytes:
        return b"".join(map(self.__getitem__, chunks))

    def unpack(self, text: str) -> list[int]:
        core = text.strip()
        if core.isascii() and core.isalnum():
            return [int.from_bytes(self._word(core.lower()), "little")]
        return [word for (word,) in struct.iter_unpack("<Q", self.pack(_fold(text).split()))]


def of_texts(texts: Sequence[str], known: Chunks | None = None) -> tuple[Hashes, NDArray[np.int64]]:
    """Every word of each text in turn, and the row of the text that it came from."""
    known = Chunks() if known is None else known
    split = [_fold(text).split() for text in pacing.paced(texts)]
    if not known:
        known.learn(set(chain.from_iterable(split)))
    packed = list(map(known.pack, pacing.paced(split)))
    counts = np.fromiter(map(len, packed), np.int64, len(packed)) // 8
    return np.frombuffer(b"".join(packed), "<u8"), np.repeat(np.arange(len(texts)), counts)


def of_chunk(text: str) -> list[int]:
    return Chunks().unpack(text)


def in_source(words: Hashes) -> Hashes:
    """The same words as a source's, which are kept apart from the content's."""
    return words ^ np.uint64(_SOURCE) | np.uint64(MINOR)
