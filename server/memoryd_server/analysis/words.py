"""Cuts text into words for keyword search. A word is known only by its 64-bit hash."""

import re
import struct
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, filterfalse, pairwise, repeat
from typing import NamedTuple

import numpy as np
import regex
import Stemmer
import xxhash
from numpy.typing import NDArray

from memoryd_server import pacing
from memoryd_server.analysis import spelling
from memoryd_server.analysis.forms import Forms

Hashes = NDArray[np.uint64]

# Scripts written without spaces, and Korean, whose words carry their particles.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
# Their calls say `concurrent=False`. Letting go of the interpreter for each starves other threads.
_PIECE = regex.compile(
    rf"([{_UNSPACED}]+)|({_LETTER}+(?:['\-_./:@]{_LETTER}+)*[+#]*)|(\S)", regex.V1 | regex.DOTALL
)
_MARK = regex.compile(r"[\-_./:@+#]")
# Between the parts of ZX-41, loadUserAvatar, HTTPServer and v2.3.
_BOUNDARY = regex.compile(
    r"[\-_./:@+#]+|(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})|(?<=\b[vV])(?=\d+\.\d)",
    regex.V1,
)
# Words that are joined to others like this belong to no language.
_CODE = re.compile(r"[_=(\[{<]|[a-z][.A-Z][A-Za-z]")
_OUTER_MARKS = ".,!?;:'\"()[]`*"

_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could did do does doing down during each for from had has have having he her here hers him
    his how i i'd i'll i'm i've if in into is it it's its just me more most my no nor not of off on
    once only or other our out over own same she should so some such than that that's the their
    them then there these they this those through to too under until up very was we were what when
    where which while who whom why will with would you you're your
    he's how's let's she's there's they're we're we've what's when's where's who's you've
    """.split()  # noqa: SIM905
)
# Without those that are common words in other languages too.
_ONLY_ENGLISH = _STOP_WORDS - set(
    """
    a all also am an as at be but by can do for had has have he her i in is just me more most my
    no on once out over own same so to under up was we were will
    """.split()  # noqa: SIM905
) | {"The", "What", "When", "Where", "Which", "Who", "Why", "How", "This", "What's", "I'm", "I've"}
# A text is English if it has one of those for each twelve of its words, or three in all.
_WORDS_FOR_EACH, _ENOUGH = 12, 3

# The lowest bits of a hash are flags. Words with either add nothing to a text's length.
# A stop word or a punctuation mark, which a query uses only when it has nothing else.
MINOR = 1
# One character of unspaced text, whose pairs of characters are words too.
CHARACTER = 2
# One of a word's forms in other languages.
FORM = FLAGS = MINOR | CHARACTER

_SOURCE = 0x9E3779B97F4A7C14


def _hash(word: str, flag: int = 0) -> int:
    return xxhash.xxh3_64_intdigest(word.encode()) & ~FLAGS | flag


def form_hashes(forms: Iterable[str]) -> list[int]:
    return [each | FORM for each in map(xxhash.xxh3_64_intdigest, map(str.encode, forms))]


def is_english(chunks: Sequence[str]) -> bool:
    """Whether English stems serve a text. It then needs no other forms of its ASCII words."""
    return len(_ONLY_ENGLISH.intersection(chunks)) >= min(len(chunks) / _WORDS_FOR_EACH, _ENOUGH)


class Word(NamedTuple):
    hash: int
    # Casefolded. Empty for what has no other forms: a mark, unspaced text or joined parts.
    text: str = ""


class Analyser:
    """It serves one thread at a time."""

    def __init__(self) -> None:
        self.forms = Forms()
        self._stemmer = Stemmer.Stemmer("english", 0)

    def words(self, chunk: str) -> list[Word]:
        """Of a run of characters between spaces."""
        if _is_plain(chunk):
            return [self.word(chunk.lower())]
        found = []
        for unspaced, joined, mark in _PIECE.findall(spelling.normal(chunk), concurrent=False):
            if unspaced:
                found += [Word(_hash(a + b)) for a, b in pairwise(unspaced)]
                found += [Word(_hash(character, CHARACTER)) for character in unspaced]
            elif mark:
                found.append(Word(_hash(mark, 0 if unicodedata.category(mark) == "So" else MINOR)))
            else:
                found += self._joined(joined)
        return found

    def word(self, folded: str) -> Word:
        hashed = self.hash(spelling.plain(folded))
        return Word(hashed, "" if hashed & MINOR else folded)

    def hash(self, plain: str) -> int:
        if plain in _STOP_WORDS:
            return _hash(plain, MINOR)
        return _hash(self._stemmer.stemWord(spelling.american(plain)))

    def plain_hashes(self, words: Sequence[str]) -> Hashes:
        """As `word`, for many that are lower-case ASCII and no stop words."""
        stems = self._stemmer.stemWords(spelling.american(" ".join(words)).split())
        hashes: Hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, stems)), "<u8")
        hashes &= ~np.uint64(FLAGS)
        return hashes

    def parts(self, joined: str) -> list[Word]:
        """The parts of a word such as "zx-41", and each two that stand side by side.

        The pairs keep the parts' order, and match a spelling with no joint: "email", "ZX41".
        """
        parts = [part.casefold() for part in _BOUNDARY.split(joined, concurrent=False) if part]
        pairs = (a + "." * (a[-1] + b[0]).isdigit() + b for a, b in pairwise(parts))
        return [*map(self.word, parts), *(Word(self.hash(spelling.plain(pair))) for pair in pairs)]

    def _joined(self, joined: str) -> list[Word]:
        parts = self.parts(joined)
        marks = [Word(_hash(mark, MINOR)) for mark in _MARK.findall(joined, concurrent=False)]
        if len(parts) > 3 or joined[-1] in "+#":
            # The whole is the best match, in whichever way its parts are joined.
            whole = joined.casefold().replace("_", "").replace("-", "")
            parts.insert(0, Word(self.hash(spelling.plain(whole))))
        return parts + marks


def _is_plain(chunk: str) -> bool:
    """Whether it is one ASCII word, with no change of case inside."""
    return chunk.isascii() and chunk.isalnum() and (chunk[1:].islower() or chunk.upper() == chunk)


class _Packed(dict[str, bytes]):
    """Each chunk's hashes as bytes, worked out on first use."""

    def __init__(self, hashes: Callable[[str], list[int]]) -> None:
        self._hashes = hashes

    def __missing__(self, chunk: str) -> bytes:
        core = chunk.strip(_OUTER_MARKS)
        if core and core != chunk:
            start = chunk.index(core)
            marks = chunk[:start] + chunk[start + len(core) :]
            packed = self[core] + b"".join(map(self.__getitem__, marks))
        else:
            hashes = self._hashes(chunk)
            packed = struct.pack(f"<{len(hashes)}Q", *hashes)
        self[chunk] = packed
        return packed


class Chunks:
    """Remembers the hashes of each run of characters between spaces.

    It serves one thread at a time, and holds words, so it must not outlive an erasure.
    """

    def __init__(self) -> None:
        analyser = self._analyser = Analyser()

        def forms(texts: Iterable[str]) -> list[int]:
            of, parts = analyser.forms.of, analyser.forms.parts
            return [each for text in texts for each in form_hashes(of(text) | parts(text))]

        def in_any_text(chunk: str) -> list[int]:
            if _is_plain(chunk):
                return [analyser.hash(chunk.lower())]
            words = analyser.words(chunk)
            hashes = [word.hash for word in words]
            if foreign := [text for _, text in words if not text.isascii()]:
                spelt = set(map(analyser.hash, map(spelling.transliterated, foreign)))
                hashes += [*spelt.difference(hashes), *forms(foreign)]
            return hashes

        def outside_english(chunk: str) -> list[int]:
            if _CODE.search(chunk):
                return []
            return forms(text for _, text in analyser.words(chunk) if text and text.isascii())

        self._words, self._forms = _Packed(in_any_text), _Packed(outside_english)

    def __len__(self) -> int:
        return len(self._words) + len(self._forms)

    def learn(self, chunks: set[str]) -> None:
        """Works out all the plain words among these at once, without a Python call for each."""
        is_known = self._words.__contains__
        stripped = set(map(str.strip, filterfalse(is_known, chunks), repeat(_OUTER_MARKS)))
        cores = filterfalse(is_known, stripped - _STOP_WORDS)
        plain = list(filter(str.islower, filter(str.isascii, filter(str.isalnum, cores))))
        hashes = self._analyser.plain_hashes(plain).view("V8").tolist()
        self._words.update(zip(plain, hashes, strict=True))

    def pack(self, chunks: list[str]) -> bytes:
        packed = b"".join(map(self._words.__getitem__, chunks))
        if is_english(chunks):
            return packed
        return packed + b"".join(map(self._forms.__getitem__, chunks))


def of_texts(texts: Sequence[str], known: Chunks | None = None) -> tuple[Hashes, NDArray[np.int64]]:
    """Every word of each text in turn, and the row of the text that it came from."""
    known = Chunks() if known is None else known
    split = list(map(str.split, pacing.paced(texts)))
    known.learn(set(chain.from_iterable(split)))
    packed = list(map(known.pack, pacing.paced(split)))
    counts = np.fromiter(map(len, packed), np.int64, len(packed)) // 8
    return np.frombuffer(b"".join(packed), "<u8"), np.repeat(np.arange(len(texts)), counts)


def exact(text: str) -> list[int]:
    """A text's words, without their other forms."""
    analyser = Analyser()
    return [word.hash for chunk in text.split() for word in analyser.words(chunk)]


def of_sources(sources: Sequence[str]) -> tuple[Hashes, NDArray[np.int64]]:
    """As `of_texts`, as `in_source` gives them."""
    hashes, rows = of_texts(sources)
    exact = hashes & FLAGS != FORM
    return in_source(hashes[exact]), rows[exact]


def in_source(words: Hashes) -> Hashes:
    """The same words as a source's, which are kept apart from the content's."""
    return words ^ np.uint64(_SOURCE) | np.uint64(MINOR)
