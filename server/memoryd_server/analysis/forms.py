"""The forms under which a word of an unknown language may be found.

A short text does not tell its language, so a word has a form for each stemmer of its script. Two
words that share a form are likely to be one word, which counts for less than an exact match.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache

import Stemmer

from memoryd_server.analysis import spelling

# By the first word of a letter's Unicode name.
_LANGUAGES = {
    "LATIN": (
        *("czech", "danish", "dutch", "finnish", "french", "german", "indonesian"),
        *("italian", "polish", "portuguese", "romanian", "spanish", "swedish", "turkish"),
    ),
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian",),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "TAMIL": ("tamil",),
}
# Their stemmers serve all their widely used languages. In other scripts endings are simply cut.
_WELL_STEMMED = ("LATIN", "GREEK")
_ENDING_LETTERS = 2
# Articles, conjunctions and prepositions of one letter, which Hebrew and Arabic join to a word.
_JOINED_LETTERS = frozenset("ובהלמשכوفبكلا")
_MOST_JOINED = 3
_SHORTEST = 3
# Many common Turkish nouns have two letters.
_SHORTEST_TURKISH = 2
_SHORTEST_COMPOUND = 7
_LONGEST = 40
_DIGIT = re.compile(r"\d")


class Forms:
    """It serves one thread at a time."""

    def __init__(self) -> None:
        self._stemmers = cache(_stemmers)

    def of(self, word: str) -> set[str]:
        """`word` is casefolded, and has its accents."""
        if not _SHORTEST_TURKISH <= len(word) <= _LONGEST or _DIGIT.search(word):
            return set()
        if "'" in word:
            # l'hôtel, İzmir'de
            return {form for part in word.split("'") if part[2:] for form in self.of(part)}
        script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
        stemmers = self._stemmers(script)
        if script in _WELL_STEMMED:
            stems = {stem(word) for stem in stemmers.values()}
            if not word.isascii():
                # For the languages that have no stemmer here.
                stems.add(word[:-1])
        else:
            stems = {
                form
                for base in _without_joined(word)
                for form in (*(stem(base) for stem in stemmers.values()), *_cut(base))
            }
        forms = {
            word,
            spelling.transliterated(word),
            *(each for each in stems if each[_SHORTEST - 1 :]),
        }
        if script == "LATIN" and len(turkish := stemmers["turkish"](word)) == _SHORTEST_TURKISH:
            forms.add(turkish)
        return _plain(forms)

    def parts(self, word: str) -> set[str]:
        """What a compound may begin or end with."""
        if not (_SHORTEST_COMPOUND <= len(word) <= _LONGEST and word.isalpha()):
            return set()
        heads = [word[:end] for end in range(_SHORTEST + 1, len(word) - _SHORTEST + 1)]
        # The last part takes the ending, as in Fahrradhelme.
        return _plain({*heads, *tails(word), *tails(self._stemmers("LATIN")["german"](word))})


def _stemmers(script: str) -> dict[str, Callable[[str], str]]:
    return {
        language: Stemmer.Stemmer(language, 0).stemWord for language in _LANGUAGES.get(script, ())
    }


def _cut(word: str) -> list[str]:
    return [word[: len(word) - letters] for letters in range(_ENDING_LETTERS + 1)]


def tails(word: str, shortest: int = _SHORTEST) -> list[str]:
    return [word[start:] for start in range(shortest, min(len(word), _LONGEST) - shortest + 1)]


def _without_joined(word: str) -> Iterator[str]:
    yield word
    for start in range(1, min(_MOST_JOINED, len(word) - _SHORTEST) + 1):
        if word[start - 1] not in _JOINED_LETTERS:
            return
        yield word[start:]


def _plain(forms: set[str]) -> set[str]:
    return forms if "".join(forms).isascii() else set(map(spelling.plain, forms))
